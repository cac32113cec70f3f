//! Any text as SQL for PostgreSQL: each statement that it is split into is one statement again.
#![no_main]

#[path = "../../../host/sandbox/src/capability/sql/postgres/script.rs"]
mod script;

libfuzzer_sys::fuzz_target!(|sql: &str| {
    for statement in script::split(sql).filter(|statement| !statement.text.starts_with('\u{feff}')) {
        let again: Vec<_> = script::split(statement.text)
            .map(|again| (again.text, again.action(), again.changes_rows(), again.parameters))
            .collect();
        assert_eq!(
            again,
            [(
                statement.text,
                statement.action(),
                statement.changes_rows(),
                statement.parameters
            )]
        );
    }
});
