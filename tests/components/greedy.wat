;; A plugin with two memories and two tables, which no SDK makes.
;; Its tool `memories` grows each memory by 10 MiB, and `tables` each table by 1,000 elements.
(component
  (core module $guest
    (memory $first (export "memory") 1)
    (memory $second 1)
    (table $left 1 funcref)
    (table $right 1 funcref)
    (global $free (mut i32) (i32.const 4096))

    ;; ok(string at 256), and ok(done(string at 512)). Each string is padded with spaces.
    (data (memory $first) (i32.const 0) "\00\00\00\00" "\00\01\00\00" "\80\00\00\00")
    (data (memory $first) (i32.const 32) "\00\00\00\00" "\00\00\00\00" "\00\02\00\00" "\30\00\00\00")
    (data (memory $first) (i32.const 256)
      "{\"tools\":[{\"name\":\"memories\",\"inputSchema\":{\"type\":\"object\"}},  "
      "{\"name\":\"tables\",\"inputSchema\":{\"type\":\"object\"}}]}             ")
    (data (memory $first) (i32.const 512) "{\"content\":[{\"type\":\"text\",\"text\":\"grown\"}]}    ")

    (func (export "realloc") (param i32 i32 i32) (param $size i32) (result i32)
      (global.get $free)
      (global.set $free (i32.add (global.get $free) (local.get $size))))

    (func (export "list") (result i32) (i32.const 0))

    (func (export "call") (param $name i32) (param i32 i32 i32) (result i32)
      (if (i32.eq (i32.load8_u $first (local.get $name)) (i32.const 0x6d))
        (then
          (drop (memory.grow $first (i32.const 160)))
          (drop (memory.grow $second (i32.const 160))))
        (else
          (drop (table.grow $left (ref.null func) (i32.const 1000)))
          (drop (table.grow $right (ref.null func) (i32.const 1000)))))
      (i32.const 32)))

  (core instance $core (instantiate $guest))
  (alias core export $core "memory" (core memory $memory))
  (alias core export $core "realloc" (core func $realloc))

  (type $failure-shape (record (field "code" string) (field "message" string)))
  (type $reply-shape (variant (case "done" string) (case "ask" string)))
  (export $failure "failure" (type $failure-shape))
  (export $reply "reply" (type $reply-shape))

  (func $list (result (result string (error $failure)))
    (canon lift (core func $core "list") (memory $memory) (realloc $realloc)))
  (func $call (param "name" string) (param "arguments" string) (result (result $reply (error $failure)))
    (canon lift (core func $core "call") (memory $memory) (realloc $realloc)))

  (instance $tools (export "list-tools" (func $list)) (export "call-tool" (func $call)))
  (export "toolyard:plugin/tools@1.0.0" (instance $tools)))
