//! Any text as SQL for PostgreSQL: each statement that it is split into is one statement again.
#![no_main]

#[path = "../../../host/sandbox/src/capability/sql/postgres/script.rs"]
mod script;

libfuzzer_sys::fuzz_target!(|sql: &str| {
    for statement in script::split(sql).filter(|statement| !statement.text.starts_with('\u{feff}')) {
        let again: Vec<_> = script::split(statement.text).collect();
        let [again] = &again[..] else {
            panic!("it has become {} statements", again.len())
        };
        assert_eq!(
            (again.text, again.keyword(), again.parameters),
            (statement.text, statement.keyword(), statement.parameters)
        );
        assert_eq!(
            (again.action(), again.changes_rows(), again.may_lift_read_only()),
            (
                statement.action(),
                statement.changes_rows(),
                statement.may_lift_read_only()
            )
        );
    }
});
