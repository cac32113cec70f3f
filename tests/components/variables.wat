;; Has one function, which gives its environment variables.
(component
  (import "wasi:cli/environment@0.2.0" (instance $environment
    (export "get-environment" (func (result (list (tuple string string)))))))

  ;; Each allocation gets the next kilobyte, which is enough for a few short variables.
  (core module $heap
    (memory (export "memory") 1)
    (global $blocks (mut i32) (i32.const 0))
    (func (export "allocate") (param i32 i32 i32 i32) (result i32)
      (global.set $blocks (i32.add (global.get $blocks) (i32.const 1)))
      (i32.shl (global.get $blocks) (i32.const 10))))
  (core instance $heap (instantiate $heap))
  (core func $read (canon lower (func $environment "get-environment")
    (memory (core memory $heap "memory")) (realloc (core func $heap "allocate"))))

  (core module $code
    (import "host" "read" (func $read (param i32)))
    (func (export "variables") (result i32)
      (call $read (i32.const 16))
      (i32.const 16)))
  (core instance $running (instantiate $code (with "host" (instance (export "read" (func $read))))))

  (func (export "variables") (result (list (tuple string string)))
    (canon lift (core func $running "variables") (memory (core memory $heap "memory")))))
