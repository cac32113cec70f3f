//! What a tool sees of its call in a native unit test. Each test's thread has its own.
//!
//! ```
//! toolyard_sdk::testing::set_caller(Some("ada"));
//! assert_eq!(toolyard_sdk::caller().as_deref(), Some("ada"));
//! ```

use std::cell::RefCell;

use serde_json::{Value, json};

thread_local! {
    static CALLER: RefCell<Option<String>> = RefCell::new(Some("local".into()));
    static CONFIG: RefCell<Value> = RefCell::new(json!({}));
    static ANSWERS: RefCell<Value> = RefCell::new(json!({}));
}

/// Sets the caller's user id, which starts as `local`.
pub fn set_caller(id: Option<&str>) {
    CALLER.set(id.map(Into::into));
}

/// Sets the plugin's config, which starts empty.
pub fn set_config(config: Value) {
    CONFIG.set(config);
}

/// Sets the client's reply to the question with this key, as an MCP result.
pub fn set_answer(key: &str, answer: Value) {
    ANSWERS.with_borrow_mut(|answers| answers[key] = answer);
}

pub(crate) mod stand_ins {
    use super::*;

    pub fn caller() -> Option<String> {
        CALLER.with_borrow(Clone::clone)
    }

    pub fn forwards_credential() -> bool {
        false
    }

    pub fn request_id() -> String {
        "test".into()
    }

    pub fn client_capabilities() -> String {
        json!({ "elicitation": { "form": {}, "url": {} }, "sampling": {}, "roots": {} }).to_string()
    }

    pub fn answers() -> String {
        ANSWERS.with_borrow(ToString::to_string)
    }

    pub fn config() -> String {
        CONFIG.with_borrow(ToString::to_string)
    }

    pub fn folders() -> String {
        "[]".into()
    }

    pub fn log(level: crate::host::Level, message: &str) {
        eprintln!("{level:?}: {message}");
    }

    pub fn progress(_: f64, _: Option<f64>, _: Option<&str>) {}

    pub fn list_changed(_: &str) {}

    pub fn resource_updated(_: &str) {}
}
