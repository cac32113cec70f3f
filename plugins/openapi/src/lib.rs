//! A tool for each operation of an OpenAPI 3.0 or 3.1 description, which the host gives it on stdin as JSON.

mod api;
mod body;
mod config;
mod document;
mod input;
mod names;
mod path;
mod response;
mod schema;
mod security;
mod style;
mod tool;

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use api::Api;
use tool::Tool;
use toolyard_sdk::{DynamicTools, Error, Result, ToolList, ToolOutput, Wants, log};

thread_local! {
    static API: OnceCell<Result<Rc<Api>>> = const { OnceCell::new() };
    /// Only the operations that this instance has been asked for are worked out.
    static CALLED: RefCell<HashMap<String, Rc<Tool>>> = RefCell::default();
}

fn api() -> Result<Rc<Api>> {
    API.with(|api| api.get_or_init(|| Api::read().map(Rc::new)).clone())
}

fn list() -> Result<ToolList> {
    let api = api()?;
    for problem in &api.problems {
        log::warn(problem);
    }
    let mut tools = Vec::new();
    for (name, operation) in &api.operations {
        match Tool::new(&api, operation) {
            Ok(tool) => tools.push(tool.definition(name, operation)),
            Err(problem) => log::warn(format!("{operation} is left out: {problem}")),
        }
    }
    Ok(ToolList { tools, refresh: None })
}

fn call(name: &str, arguments: &str) -> Result<ToolOutput> {
    let api = api()?;
    let tool = match CALLED.with_borrow(|called| called.get(name).cloned()) {
        Some(tool) => tool,
        None => {
            let operation = api.operations.get(name);
            let operation = operation.ok_or_else(|| Error::not_found(format!("there is no operation `{name}`")))?;
            let tool = Rc::new(Tool::new(&api, operation)?);
            CALLED.with_borrow_mut(|called| called.insert(name.into(), tool.clone()));
            tool
        }
    };
    response::to_output(tool.request(&api, &serde_json::from_str(arguments)?)?.send()?)
}

fn wants() -> Wants {
    let Ok(api) = api() else { return Wants::new() };
    let bases: Vec<_> = api
        .operations
        .values()
        .map(|operation| api.base_url(operation))
        .collect();
    let origins = bases.iter().flatten().map(|base| base.origin().ascii_serialization());
    let origins = Vec::from_iter(origins.collect::<BTreeSet<_>>());
    let mut wants = origins.iter().fold(Wants::new(), |wants, origin| wants.net(origin));
    if bases.iter().any(Result::is_err) {
        wants = wants.setting("base_url");
    }
    for credential in security::in_use(&api) {
        wants = wants.bound_secret(credential.wanted(&origins));
    }
    wants
}

toolyard_sdk::plugin! {
    dynamic_tools: DynamicTools { list, call },
    wants: wants(),
}
