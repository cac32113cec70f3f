//! Approval, before any guest code runs.

use jiff::Timestamp;
use serde_json::{Value, json};
use toolyard_protocol::asking::{Asked, Question, Questions};
use toolyard_protocol::json::Members;
use toolyard_sandbox::Failure;

use super::arguments::Arguments;
use super::dialogue::Dialogue;
use super::{Record, Stop};
use crate::approvals::{Approvals, Decision, WaitingCall};
use crate::config::Approval;
use crate::link::RequestContext;
use crate::seals;
use crate::seals::{Seals, Stage, Ticket};
use crate::shorten::Bounds;

const KEY: &str = "toolyard/approval";
/// Arguments up to this size are shown whole. Past it, each long value is cut, and the question says so first.
const WHOLE_BYTES: usize = 32 << 10;
const SHOWN_CHARACTERS: usize = 1000;
const SHOWN_ITEMS: usize = 50;

/// Returns how the call was approved: by the `operator`, the `person`, or the `argument`.
pub(super) async fn obtain(
    dialogue: &mut Dialogue<'_>,
    arguments: &Arguments<'_>,
    record: &mut Record<'_>,
) -> Result<&'static str, Stop> {
    if let Some(inner) = record.inner.filter(|inner| !inner.may_ask) {
        let message = format!(
            "{} needs approval, which {} cannot ask for in the middle of its work, so it was not run",
            dialogue.item.name,
            inner.parent.tool()
        );
        return Err(Failure::own("APPROVAL_REQUIRED", message).into());
    }
    if let Some(ticket) = dialogue
        .ticket
        .filter(|_| dialogue.progress.approval != Stage::NotAsked)
    {
        spend(&dialogue.context.host.seals, ticket).await?;
    }
    let approval = dialogue.item.runtime.plan.terms.approval;
    if approval == Approval::Operator {
        if dialogue.progress.approval != Stage::GivenByOperator {
            record.approved_by = Some(ask_the_operator(dialogue, arguments, record).await?);
            dialogue.progress.approval = Stage::GivenByOperator;
        }
        return Ok("operator");
    }
    let name = dialogue.item.name.clone();
    let question = question(&name, &arguments.json);
    if dialogue.progress.approval == Stage::NotAsked && dialogue.can_answer(&question).is_err() {
        let again = match record.inner {
            Some(inner) => format!("call {} again with `approved: true` beside `name`", inner.parent.tool()),
            None => "call it again with `approved: true`".into(),
        };
        let remedy = match approval {
            Approval::Auto if arguments.is_marked_approved => return Ok("argument"),
            Approval::Auto => &format!("ask the user, and if they agree, {again}"),
            Approval::Person | Approval::Operator => {
                "only a person can give it, and this client cannot ask one; use a client with elicitation"
            }
        };
        return Err(Failure::own("APPROVAL_REQUIRED", format!("{name} needs approval: {remedy}")).into());
    }
    while dialogue.progress.approval != Stage::Given {
        // An answer counts only if the host's own sealed state shows that it asked.
        let answer = dialogue.progress.answers.shift_remove(KEY);
        match answer.filter(|_| dialogue.progress.approval == Stage::Asked) {
            Some(answer) if is_approval(&answer) => dialogue.progress.approval = Stage::Given,
            Some(_) => {
                return Err(Failure::own(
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

/// Waits for the operator's yes, and returns who gave it. No message here says how that is given.
async fn ask_the_operator(
    dialogue: &Dialogue<'_>,
    arguments: &Arguments<'_>,
    record: &Record<'_>,
) -> Result<Value, Failure> {
    let RequestContext { host, link, .. } = dialogue.context;
    let name = &dialogue.item.name;
    let not_run = |code, why: &str| {
        Failure::own(
            code,
            format!("{name} needs the operator's approval, {why}; nothing was run"),
        )
    };
    let storage = host
        .storage
        .as_ref()
        .ok_or_else(|| not_run("APPROVAL_REQUIRED", "and this host has no way to ask"))?;
    let patience = host.catalog.current().config.approval_time();
    let at = Timestamp::now();
    let members: Members = serde_json::from_str(&arguments.json).unwrap_or_default();
    let call = WaitingCall {
        request_id: record.id.clone(),
        server: dialogue.item.server().to_string(),
        tool: name.to_string(),
        caller: link.caller.id().map(Into::into),
        client: record.sender.client.as_ref().map(|client| client.name.to_string()),
        address: record.sender.address,
        expires: at.saturating_add(patience).unwrap_or(at),
        arguments: Bounds::NONE.members(members).to_show(),
        at,
    };
    let approvals = Approvals::of(storage);
    let decision = tokio::select! {
        decision = approvals.wait(&call, &link.caller.identity, &host.lifecycle.tasks) => decision,
        () = tokio::time::sleep(patience) => return Err(not_run("APPROVAL_EXPIRED", "which did not come in time")),
        () = link.abandoned() => return Err(not_run("STOPPED", "which had not come when the client left or the session ended")),
        () = host.lifecycle.closing.cancelled() => return Err(not_run("STOPPED", "which had not come when the host began to shut down")),
    };
    match decision {
        Ok(Some(Decision { is_approved: true, by })) => Ok(by),
        Ok(Some(_)) => Err(Failure::own(
            "APPROVAL_DECLINED",
            format!("the operator did not approve this call to {name}"),
        )),
        Ok(None) => Err(not_run("BUSY", "and too many calls are waiting for that")),
        Err(error) => {
            tracing::error!("a call could not be put to the operator: {error}");
            Err(not_run(
                "APPROVAL_UNAVAILABLE",
                "which cannot be asked for now (the host's log says why)",
            ))
        }
    }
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
            Err(Failure::own("CLUSTER_UNAVAILABLE", message).into())
        }
    }
}

fn question(tool: &str, arguments: &str) -> Question {
    let mut members: Members = serde_json::from_str(arguments).unwrap_or_default();
    members.shift_remove("approved");
    let (bounds, warning) = if arguments.len() <= WHOLE_BYTES {
        (Bounds::NONE, "")
    } else {
        let cut = Bounds {
            characters: SHOWN_CHARACTERS,
            items: SHOWN_ITEMS,
            ..Bounds::NONE
        };
        (
            cut,
            " Its arguments are too long to show whole, so allowing it also allows what you cannot see here.",
        )
    };
    let shown = bounds.members(members).to_show();
    let params = json!({
        "mode": "form",
        "message": format!("Allow this call to {tool}?{warning}\n\n{shown}"),
        "requestedSchema": { "type": "object", "properties": { "approved": { "type": "boolean", "title": "Allow this call", "default": true } } },
    });
    Question {
        method: Asked::Elicitation,
        params: params.as_object().cloned().unwrap_or_default(),
    }
}

#[cfg(test)]
mod tests;
