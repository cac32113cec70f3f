//! Approval, before any guest code runs.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use toolyard_protocol::asking::{Asked, Question, Questions};
use toolyard_protocol::json::{Members, excerpt};
use toolyard_sandbox::Failure;

use super::Stop;
use super::arguments::Arguments;
use super::dialogue::Dialogue;
use crate::config::Approval;
use crate::seals;
use crate::seals::{Seals, Stage, Ticket};

const KEY: &str = "toolyard/approval";
/// Each long value is shortened by itself, so that none can push another out of sight.
const SHOWN_CHARACTERS: usize = 1000;
const SHOWN_ITEMS: usize = 50;

/// Returns how the call was approved: by the `person`, or by the `argument`.
pub(super) async fn obtain(dialogue: &mut Dialogue<'_>, arguments: &Arguments<'_>) -> Result<&'static str, Stop> {
    if let Some(ticket) = dialogue
        .ticket
        .filter(|_| dialogue.progress.approval != Stage::NotAsked)
    {
        spend(&dialogue.context.host.seals, ticket).await?;
    }
    let name = dialogue.item.name.clone();
    let question = question(&name, &arguments.json);
    if dialogue.progress.approval == Stage::NotAsked && dialogue.can_answer(&question).is_err() {
        let remedy = match dialogue.item.runtime.plan.terms.approval {
            Approval::Auto if arguments.is_marked_approved => return Ok("argument"),
            Approval::Auto => "ask the user, and if they agree, call it again with `approved: true`",
            Approval::Person => {
                "only a person can give it, and this client cannot ask one; use a client with elicitation"
            }
        };
        return Err(Failure::new("APPROVAL_REQUIRED", format!("{name} needs approval: {remedy}")).into());
    }
    while dialogue.progress.approval != Stage::Given {
        // An answer counts only if the host's own sealed state shows that it asked.
        let answer = dialogue.progress.answers.shift_remove(KEY);
        match answer.filter(|_| dialogue.progress.approval == Stage::Asked) {
            Some(answer) if is_approval(&answer) => dialogue.progress.approval = Stage::Given,
            Some(_) => {
                return Err(Failure::new(
                    "APPROVAL_DECLINED",
                    format!("the user did not approve this call to {name}"),
                )
                .into());
            }
            None => {
                dialogue.progress.approval = Stage::Asked;
                dialogue.ask(Questions::from([(KEY.into(), question.clone())])).await?;
            }
        }
    }
    Ok("person")
}

fn is_approval(answer: &Value) -> bool {
    answer["action"] == "accept"
        && answer["content"]
            .get("approved")
            .is_none_or(|approved| *approved == true)
}

/// An approval covers one call, so the state that carries it is good once.
async fn spend(seals: &Seals, ticket: Ticket) -> Result<(), Stop> {
    match seals.spend(ticket).await {
        Ok(true) => Ok(()),
        Ok(false) => Err(seals::refused("has been used, and an approval covers one call").into()),
        Err(_) => {
            let message = "the cluster's database is away, so this approval cannot be checked and nothing was run";
            Err(Failure::new("CLUSTER_UNAVAILABLE", message).into())
        }
    }
}

fn question(tool: &str, arguments: &str) -> Question {
    let mut members: Members = serde_json::from_str(arguments).unwrap_or_default();
    members.shift_remove("approved");
    let arguments = serde_json::to_string_pretty(&Shown::of_members(members)).expect("arguments are valid JSON");
    let shown = escape_invisible(&arguments);
    let params = json!({
        "mode": "form",
        "message": format!("Allow this call to {tool}?\n\n{shown}"),
        "requestedSchema": { "type": "object", "properties": { "approved": { "type": "boolean", "title": "Allow this call", "default": true } } },
    });
    Question {
        method: Asked::Elicitation,
        params: params.as_object().cloned().unwrap_or_default(),
    }
}

/// Escapes the characters that reorder or hide text, or the person could approve something other than they read.
fn escape_invisible(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        match character {
            '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{e0000}'..='\u{e007f}' => {
                escaped.extend(character.escape_unicode())
            }
            _ => escaped.push(character),
        }
    }
    escaped
}

/// A value as the person sees it: shortened, and with every digit of its numbers.
#[derive(Serialize)]
#[serde(untagged)]
enum Shown<'a> {
    AsWritten(&'a RawValue),
    Text(String),
    Items(Vec<Self>),
    Members(IndexMap<Cow<'a, str>, Self>),
}

impl<'a> Shown<'a> {
    fn of_members(members: Members<'a>) -> Self {
        Self::Members(
            members
                .into_iter()
                .map(|(name, member)| (name, Self::of(member)))
                .collect(),
        )
    }

    fn of(value: &'a RawValue) -> Self {
        let json = value.get();
        let shown = match json.as_bytes()[0] {
            b'{' => serde_json::from_str(json).map(Self::of_members),
            b'[' => serde_json::from_str(json).map(|items: Vec<&RawValue>| {
                let hidden = items.len().saturating_sub(SHOWN_ITEMS);
                let note = (hidden > 0).then(|| Self::Text(format!("… ({hidden} more items)")));
                Self::Items(items.into_iter().take(SHOWN_ITEMS).map(Self::of).chain(note).collect())
            }),
            b'"' => serde_json::from_str(json).map(|text: String| {
                match text.chars().count().saturating_sub(SHOWN_CHARACTERS) {
                    0 => Self::Text(text),
                    hidden => Self::Text(format!(
                        "{}… ({hidden} more characters)",
                        excerpt(&text, SHOWN_CHARACTERS)
                    )),
                }
            }),
            _ => Ok(Self::AsWritten(value)),
        };
        shown.unwrap_or(Self::AsWritten(value))
    }
}

#[cfg(test)]
mod tests;
