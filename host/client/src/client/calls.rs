//! Requests that run something, and may end in questions or in a task.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value};
use toolyard_protocol::Method;
use toolyard_protocol::abilities::TASKS;
use toolyard_protocol::asking::{Asked, Question, Questions};
use toolyard_protocol::listing::Kind;

use super::{Client, Request, parse};
use crate::Error;

/// A server may hand back its state, with no question, this often in one request.
const MAX_ROUNDS: usize = 16;
/// In 2025-11-25, the error of a request that can be sent again once a person has been to some URLs.
const URLS_REQUIRED: i64 = -32042;
const METHOD_NOT_FOUND: i64 = -32601;

/// How a server has answered a request.
#[derive(Debug)]
pub enum Answer {
    /// With this result, as JSON text.
    Complete(String),
    /// With questions. The request is to be sent again with the answers, and with this state.
    Questions(Questions, Option<String>),
    /// By refusing it until a person has been to some URLs. Each of these asks for one visit.
    Visits(Vec<Question>),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ResultKind {
    result_type: Option<String>,
}

pub(super) fn questions_in(result: &Value) -> Result<Questions, Error> {
    let questions = Option::<Questions>::deserialize(&result["inputRequests"]);
    Ok(questions
        .map_err(|_| Error::Malformed("a question that is not MCP"))?
        .unwrap_or_default())
}

fn visits_in(error: &Error) -> Option<Vec<Question>> {
    let visits = Vec::<Map<String, Value>>::deserialize(&error.data_of(URLS_REQUIRED)?["elicitations"]).ok()?;
    let method = Asked::Elicitation;
    let questions: Vec<Question> = visits.into_iter().map(|params| Question { method, params }).collect();
    Some(questions).filter(|questions| !questions.is_empty())
}

impl Client {
    /// Sends a request, and again for as long as the server hands back its state with no question.
    pub async fn call(self: Arc<Self>, mut request: Request) -> Result<Answer, Error> {
        // A server is not troubled with a method that it has not declared, since it may answer that in any way.
        if !request.is_a_call() && !self.greet(request.forwarded.as_ref()).await?.declares(&request.method) {
            return Ok(Answer::Complete("{}".into()));
        }
        for _ in 0..MAX_ROUNDS {
            let result = match self.send_as_wanted(&mut request).await {
                Ok(result) => result,
                Err(error) if request.method == Method::Complete && error.data_of(METHOD_NOT_FOUND).is_some() => {
                    "{}".into()
                }
                Err(error) => return visits_in(&error).map(Answer::Visits).ok_or(error),
            };
            let kind: ResultKind =
                serde_json::from_str(&result).map_err(|_| Error::Malformed("a result that is not an object"))?;
            match kind.result_type.as_deref() {
                None if request.needs_a_task => return Box::pin(self.await_old_task(&request, result)).await,
                None | Some("complete") => return Ok(Answer::Complete(result)),
                Some("task") => return Box::pin(self.await_task(&request, &result)).await,
                Some("input_required") => {}
                Some(_) => return Err(Error::Malformed("a result of an unknown type")),
            }
            let result = parse(&result)?;
            let state = result["requestState"].as_str().map(String::from);
            let questions = questions_in(&result)?;
            if !questions.is_empty() {
                return Ok(Answer::Questions(questions, state));
            }
            let state = state.ok_or(Error::Malformed("neither a result nor a question"))?;
            request.resume(Map::new(), Some(state));
        }
        Err(Error::Malformed("its state again and again, and no result"))
    }

    /// Sends a request, and once more if the server has refused it for something that this client can put right.
    async fn send_as_wanted(&self, request: &mut Request) -> Result<String, Error> {
        let error = match self.send(request).await {
            Err(error) if request.method == Method::CallTool => error,
            outcome => return outcome,
        };
        let wants_a_task = error
            .missing_capabilities()
            .is_some_and(|required| required["extensions"][TASKS].is_object());
        if wants_a_task && !request.takes_a_task {
            request.takes_a_task = true;
        } else if error.is_header_mismatch() && self.endpoint().is_some() {
            // The tool has changed which arguments it wants as headers too.
            Box::pin(self.list(Kind::Tool)).await?;
        } else {
            return Err(error);
        }
        Box::pin(self.send(request)).await
    }
}
