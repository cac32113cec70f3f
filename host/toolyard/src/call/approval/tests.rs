use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::Value;

use super::*;
use crate::{Caller, Host, NativeTool, Plugin, Scope};

fn shown(arguments: &str) -> String {
    question("pay", arguments).params["message"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
fn a_long_value_pushes_no_other_out_of_sight() {
    let arguments =
        json!({ "memo": "x".repeat(SHOWN_CHARACTERS + 70_000), "tags": vec![1; SHOWN_ITEMS + 3], "to": "eve" });
    let message = shown(&arguments.to_string());
    for part in ["(70000 more characters)", "(3 more items)", r#""to": "eve""#] {
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn numbers_keep_their_digits_and_invisible_characters_are_spelled_out() {
    let message = shown(r#"{"amount": 123456789012345678901.10, "to": "a\u202eb", "approved": true}"#);
    assert!(
        message.contains("123456789012345678901.10") && message.contains(r"a\u{202e}b"),
        "{message}"
    );
    assert!(!message.contains("approved"));
}

/// A host whose tool `bank-pay` needs approval, and counts its runs.
struct Bank {
    host: Host,
    runs: Arc<AtomicUsize>,
}

impl Bank {
    fn new(config: &str) -> Self {
        #[derive(serde::Deserialize, schemars::JsonSchema)]
        struct Payment {
            amount: u32,
        }
        let runs = Arc::new(AtomicUsize::new(0));
        let counter = runs.clone();
        let pay = NativeTool::new("pay", "Pays.", move |_, Payment { amount }| {
            counter.fetch_add(1, Relaxed);
            async move { Ok::<_, Failure>(json!({ "paid": amount })) }
        });
        let plugin = Plugin::native("bank", [pay.needs_approval()]).unwrap();
        Self {
            host: Host::builder().config(config).plugin(plugin).build().unwrap(),
            runs,
        }
    }

    /// Sends one round of a call, as a client of 2026-07-28 that can ask its user.
    async fn round(&self, user: &str, amount: u32, state: &Value, answer: Option<Value>) -> Value {
        let mut params = json!({
            "name": "bank-pay",
            "arguments": { "amount": amount },
            "requestState": state,
            "_meta": {
                "io.modelcontextprotocol/protocolVersion": "2026-07-28",
                "io.modelcontextprotocol/clientCapabilities": { "elicitation": {} },
            },
        });
        if let Some(answer) = answer {
            params["inputResponses"] = json!({ KEY: answer });
        }
        let request = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
        let input = format!("{request}\n");
        let mut output = Vec::new();
        let caller = Caller::user(user, Scope::all());
        self.host
            .serve_stream(caller, input.as_bytes(), &mut output, std::future::pending())
            .await
            .unwrap();
        serde_json::from_slice(&output).unwrap()
    }

    /// The sealed state that comes with the question to `ada` about paying 5.
    async fn ask(&self) -> Value {
        self.round("ada", 5, &Value::Null, None).await["result"]["requestState"].take()
    }

    fn runs(&self) -> usize {
        self.runs.load(Relaxed)
    }
}

fn accept() -> Option<Value> {
    Some(json!({ "action": "accept", "content": { "approved": true } }))
}

#[tokio::test]
async fn an_approval_covers_one_call_by_one_caller_with_those_arguments() {
    let bank = Bank::new("");
    let state = bank.ask().await;
    assert!(bank.round("ada", 500, &state, accept()).await["error"].is_object());
    assert!(bank.round("eve", 5, &state, accept()).await["error"].is_object());
    assert_eq!(
        bank.round("ada", 5, &state, accept()).await["result"]["structuredContent"]["paid"],
        5
    );
    assert!(bank.round("ada", 5, &state, accept()).await["error"].is_object());
    assert_eq!(bank.runs(), 1);
}

#[tokio::test]
async fn an_answer_to_a_question_that_was_never_asked_approves_nothing() {
    let bank = Bank::new("");
    assert_eq!(
        bank.round("ada", 5, &Value::Null, accept()).await["result"]["resultType"],
        "input_required"
    );
    assert_eq!(bank.runs(), 0);
}

#[tokio::test]
async fn every_answer_but_yes_declines() {
    let bank = Bank::new("");
    for answer in [
        json!({ "action": "decline" }),
        json!({ "action": "cancel" }),
        json!({ "action": "accept", "content": { "approved": false } }),
        json!({ "action": "accept", "content": { "approved": "true" } }),
    ] {
        let response = bank.round("ada", 5, &bank.ask().await, Some(answer)).await;
        assert!(response.to_string().contains("APPROVAL_DECLINED"), "{response}");
    }
    assert_eq!(bank.runs(), 0);
}

#[tokio::test]
async fn the_approved_argument_is_enough_unless_a_person_must_approve() {
    for (config, runs) in [("", 1), ("approval = 'person'", 0)] {
        let bank = Bank::new(config);
        for arguments in [r#"{"amount":5}"#, r#"{"amount":5,"approved":true}"#] {
            bank.host
                .call_tool(&Arc::new(Caller::local()), "bank-pay", arguments)
                .await
                .unwrap();
        }
        assert_eq!(bank.runs(), runs, "{config}");
    }
}
