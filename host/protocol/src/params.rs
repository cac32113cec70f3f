//! Each method's own parameters.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::asking::parse_answers;
use crate::json::{Outline, even_if_null, excerpt};
use crate::listing::Kind;
use crate::notification::Interests;
use crate::{LogLevel, Meta, Method, RpcError};

/// What a request asks for, with all that its method needs.
#[derive(Debug)]
pub enum Params {
    /// `tools/call`.
    CallTool(CallTool),
    /// `initialize`.
    Initialize(Initialize),
    /// `server/discover`.
    Discover,
    /// `ping`.
    Ping,
    /// One of the four list methods.
    List {
        /// What to list.
        kind: Kind,
        /// Where the list goes on.
        cursor: Option<String>,
    },
    /// `resources/read`.
    ReadResource(ReadResource),
    /// `prompts/get`.
    GetPrompt(GetPrompt),
    /// `completion/complete`.
    Complete(Box<Complete>),
    /// `logging/setLevel`.
    SetLogLevel(LogLevel),
    /// `resources/subscribe`, to this URI.
    Subscribe(String),
    /// `resources/unsubscribe`, from this URI.
    Unsubscribe(String),
    /// `subscriptions/listen`.
    Listen(Interests),
    /// One of the three methods about the task with this id.
    Task(String, TaskAction),
    /// `skills/list`, from this cursor on.
    ListSkills(Option<String>),
    /// `skills/get`, for this URI.
    GetSkill(String),
    /// `resources/directory/read`.
    ReadDirectory {
        /// The directory.
        uri: String,
        /// Where the list goes on.
        cursor: Option<String>,
    },
}

/// What a client does with a task.
#[derive(Debug)]
pub enum TaskAction {
    /// It looks at it.
    Get,
    /// It answers some of its questions.
    Update(Map<String, Value>),
    /// It no longer wants it.
    Cancel,
}

/// The parameters of `tools/call`.
#[derive(Clone, Debug)]
pub struct CallTool {
    /// The tool. A call that names none is still refused on the call path, so that it is journaled.
    pub name: Option<String>,
    /// Its arguments.
    pub arguments: Arguments,
    /// What the client brings from an earlier round.
    pub resumption: Resumption,
}

/// A call's arguments, as JSON text that passes through digit for digit.
#[derive(Clone, Debug)]
pub struct Arguments {
    whole: Box<str>,
    /// The same with its long strings emptied, if it has any.
    outline: Option<Box<str>>,
}

impl Arguments {
    /// Arguments that the caller has checked to be JSON within the bounds.
    pub fn new(json: Box<RawValue>) -> Self {
        Self {
            whole: json.into(),
            outline: None,
        }
    }

    /// The JSON text. Arguments that were left out are an empty object.
    pub fn text(&self) -> &str {
        &self.whole
    }

    /// The same, but that long strings may have been emptied.
    pub fn outline(&self) -> &str {
        self.outline.as_ref().unwrap_or(&self.whole)
    }
}

/// What a client sends again after an `input_required` result.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Resumption {
    /// Its answers to the questions.
    #[serde(deserialize_with = "even_if_null")]
    pub input_responses: Option<Box<RawValue>>,
    /// The state that came with them.
    pub request_state: Option<String>,
}

/// The parameters of `initialize`.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Initialize {
    /// The revision that the client offers.
    pub protocol_version: Option<String>,
    /// The capabilities that it declares.
    pub capabilities: Option<Box<RawValue>>,
    /// What it calls itself.
    pub client_info: Option<Box<RawValue>>,
}

/// The parameters of `resources/read`.
#[derive(Debug)]
pub struct ReadResource {
    /// The resource.
    pub uri: String,
    /// What the client brings from an earlier round.
    pub resumption: Resumption,
}

/// The parameters of `prompts/get`.
#[derive(Debug)]
pub struct GetPrompt {
    /// The prompt.
    pub name: String,
    /// Its arguments.
    pub arguments: BTreeMap<String, String>,
    /// What the client brings from an earlier round.
    pub resumption: Resumption,
}

/// The parameters of `completion/complete`.
#[derive(Debug)]
pub struct Complete {
    /// What has the argument.
    pub reference: Reference,
    /// The argument's name.
    pub argument: String,
    /// What has been typed of its value.
    pub value: String,
    /// The arguments that have been chosen already.
    pub chosen: Map<String, Value>,
}

/// What a completion is for.
#[derive(Debug)]
pub enum Reference {
    /// The prompt with this name.
    Prompt(String),
    /// The resource template with this text.
    Template(String),
}

fn parse<'a, T: Deserialize<'a>>(params: &'a str) -> Result<T, RpcError> {
    serde_json::from_str(params)
        .map_err(|error| RpcError::invalid_params(format!("invalid `params`: {}", excerpt(&error.to_string(), 300))))
}

fn required<T>(member: Option<T>, complaint: &str) -> Result<T, RpcError> {
    member.ok_or_else(|| RpcError::invalid_params(complaint))
}

pub(crate) fn read_meta(params: &str) -> Result<Option<Meta>, RpcError> {
    #[derive(Deserialize)]
    struct WithMeta {
        #[serde(rename = "_meta")]
        meta: Option<Meta>,
    }
    Ok(parse::<WithMeta>(params)?.meta)
}

/// Reads the outline, so that long strings among the arguments are not gone through again.
pub(crate) fn read_call(outline: &str, whole: &str, message: &Outline) -> Result<(Option<Meta>, CallTool), RpcError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Sent<'a> {
        name: Option<String>,
        #[serde(borrow)]
        arguments: Option<&'a RawValue>,
        #[serde(default, deserialize_with = "even_if_null")]
        input_responses: Option<Box<RawValue>>,
        request_state: Option<String>,
        #[serde(rename = "_meta")]
        meta: Option<Meta>,
    }
    let mut sent: Sent = parse(outline)?;
    let (arguments_outline, arguments) = sent
        .arguments
        .map_or(("{}", "{}"), |raw| (raw.get(), message.restore(raw.get())));
    let left_out_of_arguments = arguments.len() - arguments_outline.len();
    if whole.len() - outline.len() > left_out_of_arguments {
        // Some other member has a long string, which the outline lacks.
        sent = parse(whole)?;
    }
    let call = CallTool {
        name: sent.name,
        arguments: Arguments {
            whole: arguments.into(),
            outline: (left_out_of_arguments > 0).then(|| arguments_outline.into()),
        },
        resumption: Resumption {
            input_responses: sent.input_responses,
            request_state: sent.request_state,
        },
    };
    Ok((sent.meta, call))
}

/// The outer error is a member of the wrong type, and the inner one a member that is missing.
pub(crate) fn read_other(method: &Method, params: &str) -> Result<Result<Params, RpcError>, RpcError> {
    #[derive(Deserialize)]
    struct Page {
        cursor: Option<String>,
    }
    #[derive(Deserialize)]
    struct Resource {
        uri: Option<String>,
    }
    #[derive(Deserialize)]
    struct Level {
        level: Option<LogLevel>,
    }
    #[derive(Deserialize)]
    struct Listen {
        notifications: Option<Interests>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Task {
        task_id: Option<String>,
    }
    let task = |action| {
        let id = required(parse::<Task>(params)?.task_id, "`taskId` is missing");
        Ok::<_, RpcError>(id.map(|id| Params::Task(id, action)))
    };
    let uri = || parse(params).map(|Resource { uri }| required(uri, "`uri` is missing"));
    Ok(match method {
        Method::Initialize => Ok(Params::Initialize(parse(params)?)),
        Method::Discover => Ok(Params::Discover),
        Method::Ping => Ok(Params::Ping),
        Method::List(kind) => Ok(Params::List {
            kind: *kind,
            cursor: parse::<Page>(params)?.cursor,
        }),
        Method::ReadResource => {
            let resumption = parse(params)?;
            uri()?.map(|uri| Params::ReadResource(ReadResource { uri, resumption }))
        }
        Method::GetPrompt => parse::<SentPrompt>(params)?.check(parse(params)?),
        Method::Complete => parse::<SentCompletion>(params)?.check(),
        Method::SetLogLevel => required(parse::<Level>(params)?.level, "`level` is missing").map(Params::SetLogLevel),
        Method::Subscribe => uri()?.map(Params::Subscribe),
        Method::Unsubscribe => uri()?.map(Params::Unsubscribe),
        Method::Listen => {
            required(parse::<Listen>(params)?.notifications, "`notifications` is missing").map(Params::Listen)
        }
        Method::GetTask => task(TaskAction::Get)?,
        Method::CancelTask => task(TaskAction::Cancel)?,
        Method::UpdateTask => {
            let answers = parse::<Resumption>(params)?.input_responses;
            task(TaskAction::Update(parse_answers(
                answers.as_deref().map_or("{}", RawValue::get),
            )?))?
        }
        Method::ListSkills => Ok(Params::ListSkills(parse::<Page>(params)?.cursor)),
        Method::GetSkill => uri()?.map(Params::GetSkill),
        Method::ReadDirectory => {
            let cursor = parse::<Page>(params)?.cursor;
            uri()?.map(|uri| Params::ReadDirectory { uri, cursor })
        }
        Method::CallTool | Method::Unknown(_) => Err(method.not_found()),
    })
}

const NO_PROMPT_NAME: &str = "`name` is missing: say which prompt";

#[derive(Deserialize)]
struct SentPrompt {
    name: Option<String>,
    arguments: Option<Box<RawValue>>,
}

impl SentPrompt {
    fn check(self, resumption: Resumption) -> Result<Params, RpcError> {
        let name = required(self.name, NO_PROMPT_NAME)?;
        let arguments = serde_json::from_str(self.arguments.as_deref().map_or("{}", RawValue::get));
        let arguments = required(arguments.ok(), "a prompt's `arguments` are an object of strings")?;
        Ok(Params::GetPrompt(GetPrompt {
            name,
            arguments,
            resumption,
        }))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SentCompletion {
    #[serde(rename = "ref")]
    reference: Value,
    argument: Value,
    context: Value,
}

impl SentCompletion {
    fn check(self) -> Result<Params, RpcError> {
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let reference = match (self.reference["type"].as_str(), text(&self.reference["uri"])) {
            (Some("ref/prompt"), _) => Reference::Prompt(required(text(&self.reference["name"]), NO_PROMPT_NAME)?),
            (Some("ref/resource"), Some(uri)) => Reference::Template(uri),
            _ => {
                return Err(RpcError::invalid_params(
                    "`ref` must name a `ref/prompt` or a `ref/resource`",
                ));
            }
        };
        let argument = text(&self.argument["name"]).zip(text(&self.argument["value"]));
        let (argument, value) = required(argument, "`argument` needs a `name` and a `value`")?;
        let chosen = self.context["arguments"].as_object().cloned().unwrap_or_default();
        Ok(Params::Complete(Box::new(Complete {
            reference,
            argument,
            value,
            chosen,
        })))
    }
}
