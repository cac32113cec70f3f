//! Running a model's JavaScript. Each script gets a new engine, whose only way out is `tools.call`.

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;

use boa_engine::JsObject;
use boa_engine::builtins::promise::{OperationType, Promise, PromiseState};
use boa_engine::context::HostHooks;
use boa_engine::object::builtins::JsPromise;
use boa_engine::{
    Context, JsArgs, JsError, JsNativeError, JsResult, JsString, JsValue, NativeFunction, Source, js_string,
};
use serde_json::Value;
use toolyard_sdk::{Content, Error, Result, ToolOutput, calls};

const PRELUDE: &str = include_str!("prelude.js");
/// The name under which the engine reports places in the script.
const FILE: &str = "script";
/// The script starts on the line of this, so that its lines keep their numbers.
const OPENING: &str = "(async function () {";
const MAX_RESULT_BYTES: usize = 100_000;
const MAX_LOG_BYTES: usize = 20_000;
/// Inner failures after which a script must not go on, even if it catches them.
const FINAL: [&str; 2] = ["APPROVAL_REQUIRED", "CALL_LIMIT"];

#[derive(Default)]
struct Run {
    log: String,
    /// Why the script may make no more calls.
    ended_by: Option<Error>,
}

thread_local!(static RUN: RefCell<Run> = RefCell::default());

/// The promises that have failed with nothing to hear of it, as a call does in `forEach(async …)`.
#[derive(Default)]
struct Unhandled(RefCell<Vec<JsObject>>);

impl HostHooks for Unhandled {
    fn promise_rejection_tracker(&self, promise: &JsObject<Promise>, operation: OperationType, _: &mut Context) {
        let promise = promise.clone().upcast();
        let mut promises = self.0.borrow_mut();
        match operation {
            OperationType::Reject => promises.push(promise),
            OperationType::Handle => promises.retain(|other| *other != promise),
        }
    }
}

fn text_argument(arguments: &[JsValue], index: usize, context: &mut Context) -> JsResult<String> {
    Ok(arguments
        .get_or_undefined(index)
        .to_string(context)?
        .to_std_string_lossy())
}

/// Takes a name, arguments as JSON, and the stack of the call. Gives a tool's result as JSON.
fn call(_: &JsValue, arguments: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    // No script can catch an error of the engine's own.
    let stop = || JsError::from(boa_engine::error::PanicError::new("the script was ended"));
    if RUN.with_borrow(|run| run.ended_by.is_some()) {
        return Err(stop());
    }
    let name = text_argument(arguments, 0, context)?;
    let json = text_argument(arguments, 1, context)?;
    let failure = match calls::call_with_json(&name, &json) {
        Ok(result) => return Ok(JsString::from(result).into()),
        Err(failure) => failure,
    };
    if FINAL.contains(&failure.code()) {
        let stack = text_argument(arguments, 2, context)?;
        let ending = final_failure(&failure, &name, &json, &stack);
        RUN.with_borrow_mut(|run| run.ended_by = Some(ending));
        return Err(stop());
    }
    let error = JsNativeError::error().with_message(failure.message().to_owned());
    let error = error.into_opaque(context);
    error.set(js_string!("code"), JsString::from(failure.code()), false, context)?;
    Err(JsError::from_opaque(error.into()))
}

fn final_failure(failure: &Error, name: &str, arguments: &str, stack: &str) -> Error {
    let place = line_in(stack)
        .map(|line| format!(" at line {line}"))
        .unwrap_or_default();
    let mut message = format!("the script was ended{place}: {failure}");
    if failure.code() == "APPROVAL_REQUIRED" {
        let arguments = shorten(arguments, MAX_LOG_BYTES);
        message +=
            &format!(". To ask for it, use the toolbox's call with the name {name} and the arguments {arguments}");
    }
    Error::new(failure.code(), message)
}

fn log(_: &JsValue, arguments: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let line = text_argument(arguments, 0, context)?;
    RUN.with_borrow_mut(|run| {
        if run.log.len() <= MAX_LOG_BYTES {
            run.log.extend([&line, "\n"]);
        }
    });
    Ok(JsValue::undefined())
}

fn shorten(text: &str, most: usize) -> String {
    if text.len() <= most {
        return text.into();
    }
    format!("{}… [cut at {most} bytes]", &text[..text.floor_char_boundary(most)])
}

/// The innermost line of the script in a stack trace, or the line that the parser names.
fn line_in(report: &str) -> Option<usize> {
    let number = |text: &str| {
        text.split(|character: char| !character.is_ascii_digit())
            .next()?
            .parse()
            .ok()
    };
    let frame = format!("({FILE}:");
    let mut frames = report.split(&frame).skip(1);
    frames
        .find_map(number)
        .or_else(|| number(report.rsplit_once(" at line ")?.1))
}

/// Gives what the script returns, as text, unless that is nothing.
fn evaluate(code: &str, unhandled: &Unhandled, context: &mut Context) -> JsResult<Option<String>> {
    let natives = [call, log].map(|native| {
        NativeFunction::from_fn_ptr(native)
            .to_js_function(context.realm())
            .into()
    });
    let install = context.eval(Source::from_bytes(PRELUDE))?;
    let start = invoke(&install, &natives, context)?;
    let source = format!("{OPENING}{code}\n}})");
    let script = context.eval(Source::from_bytes(&source).with_path(Path::new(FILE)))?;
    let promise = invoke(&start, &[script], context)?;
    context.run_jobs()?;
    let failed = unhandled.0.borrow().first().cloned();
    let promise = failed.or(promise.as_object()).ok_or_else(JsNativeError::typ)?;
    match JsPromise::from_object(promise)?.state() {
        PromiseState::Fulfilled(text) => Ok(text.as_string().map(|text| text.to_std_string_lossy())),
        PromiseState::Rejected(thrown) => Err(JsError::from_opaque(thrown)),
        PromiseState::Pending => Err(JsNativeError::error()
            .with_message("it waits for a promise that nothing settles")
            .into()),
    }
}

fn invoke(function: &JsValue, arguments: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let function = function
        .as_callable()
        .ok_or_else(|| JsNativeError::syntax().with_message("it closes a brace too many"))?;
    function.call(&JsValue::undefined(), arguments, context)
}

/// The engine knows the place only of calls, members and assignments. For any other failure it gives the last of those.
fn describe_place(code: &str, reported: usize, what: &str) -> String {
    let lines: Vec<&str> = code.lines().collect();
    let reported = reported.clamp(1, lines.len().max(1));
    let unknown = what
        .strip_prefix("ReferenceError: ")
        .and_then(|rest| rest.strip_suffix(" is not defined"));
    let is_in_a_name = |character: char| character.is_alphanumeric() || "_$".contains(character);
    let uses_it = |line: &&str| {
        line.split(|character| !is_in_a_name(character))
            .any(|word| Some(word) == unknown)
    };
    let further = lines.iter().skip(reported - 1).position(uses_it);
    let line = reported + further.unwrap_or(0);
    let is_exact = further.is_some()
        || !["TypeError", "ReferenceError"]
            .iter()
            .any(|kind| what.starts_with(kind));
    let text = shorten(lines.get(line - 1).map_or("", |text| text.trim()), 200);
    format!(
        " at line {line} (`{text}`){}",
        if is_exact || line == lines.len() {
            ""
        } else {
            " or soon after"
        }
    )
}

fn explain(error: &JsError, code: &str, context: &mut Context) -> Error {
    let report = error.to_string();
    let what = match (error.as_engine(), error.try_native(context)) {
        (Some(engine), _) => engine.to_string(),
        (None, Ok(native)) => format!("{}: {}", native.kind(), native.message()),
        (None, Err(_)) => format!("it threw {report}"),
    };
    let place = line_in(&report).map(|line| describe_place(code, line, &what));
    // The parser's column counts the opening too.
    let what = what
        .rsplit_once(" at line ")
        .filter(|_| what.starts_with("SyntaxError"))
        .map_or(&*what, |(what, _)| what);
    let message = format!(
        "the script failed{}: {}",
        place.unwrap_or_default(),
        shorten(what, MAX_LOG_BYTES)
    );
    Error::new("SCRIPT_ERROR", message)
}

pub fn run(code: &str) -> Result<ToolOutput> {
    let unhandled = Rc::new(Unhandled::default());
    let mut context = Context::builder()
        .host_hooks(unhandled.clone())
        .build()
        .map_err(|error| error.to_string())?;
    let returned = evaluate(code, &unhandled, &mut context).map_err(|error| explain(&error, code, &mut context));
    let Run { log, ended_by } = RUN.take();
    let log = Some(format!("[console]\n{}", shorten(log.trim_end(), MAX_LOG_BYTES))).filter(|_| !log.is_empty());
    let returned = match (ended_by.map_or(returned, Err), &log) {
        (Ok(returned), _) => returned,
        (Err(error), None) => return Err(error),
        (Err(error), Some(log)) => return Err(Error::new(error.code(), format!("{error}\n{log}\n[end of console]"))),
    };
    if let Some(object) = returned
        .as_ref()
        .filter(|text| log.is_none() && text.len() <= MAX_RESULT_BYTES)
        && let Ok(object @ Value::Object(_)) = serde_json::from_str(object)
    {
        return ToolOutput::of(&object);
    }
    let returned = returned.map(|text| shorten(&text, MAX_RESULT_BYTES));
    let mut blocks = Vec::from_iter(returned.into_iter().chain(log).map(Content::text));
    if blocks.is_empty() {
        blocks.push(Content::text(
            "The script ran to its end, and had no `return` with a value.",
        ));
    }
    Ok(ToolOutput::blocks(blocks))
}
