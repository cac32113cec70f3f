//! Components that have never heard of Toolyard. Each exported function becomes a tool.

mod docs;
mod shape;

use serde_json::{Map, Value, json};
use shape::Shape;
use wasmtime::Engine;
use wasmtime::component::types::{ComponentFunc, ComponentItem};
use wasmtime::component::{Component, ComponentExportIndex, Val};

use crate::instance::Instance;
use crate::{Code, Failure};

/// What toolchains export for their own start-up, besides WASI's interfaces.
const START_UP: [&str; 5] = [
    "exports",
    "wizer-initialize",
    "component-init-transform",
    "component-init",
    "componentize-py",
];

#[derive(Default)]
pub(crate) struct Foreign {
    functions: Vec<Function>,
    /// Each function that cannot be a tool, and why.
    pub skipped: Vec<String>,
}

struct Function {
    tool: String,
    /// The interface's name, without its package and version.
    interface: Option<String>,
    description: Option<String>,
    index: ComponentExportIndex,
    params: Shape,
    result: Option<Shape>,
}

impl Foreign {
    pub fn discover(engine: &Engine, component: &Component, wasm: &[u8]) -> Self {
        let mut foreign = Self::default();
        let docs = docs::Docs::read(wasm);
        let is_own = |name: &str| {
            !name.starts_with("wasi:") && !START_UP.contains(&name.split([':', '@']).next().unwrap_or(name))
        };
        for (name, export) in component
            .component_type()
            .exports(engine)
            .filter(|(name, _)| is_own(name))
        {
            let index = component.get_export_index(None, name);
            match export.ty {
                ComponentItem::ComponentFunc(function) => foreign.add(None, name, &function, index, &docs),
                ComponentItem::ComponentInstance(instance) => {
                    let interface = name.split('@').next().and_then(|path| path.rsplit('/').next());
                    for (name, export) in instance.exports(engine) {
                        if let ComponentItem::ComponentFunc(function) = export.ty {
                            foreign.add(
                                interface,
                                name,
                                &function,
                                component.get_export_index(index.as_ref(), name),
                                &docs,
                            );
                        }
                    }
                }
                _ => {}
            }
        }
        let names: Vec<String> = foreign.functions.iter().map(|function| function.tool.clone()).collect();
        for function in &mut foreign.functions {
            let is_ambiguous = names.iter().filter(|name| **name == function.tool).count() > 1;
            if is_ambiguous && let Some(interface) = &function.interface {
                function.tool = format!("{interface}-{}", function.tool);
            }
        }
        foreign
    }

    fn add(
        &mut self,
        interface: Option<&str>,
        name: &str,
        function: &ComponentFunc,
        index: Option<ComponentExportIndex>,
        docs: &docs::Docs,
    ) {
        let mut budget = shape::MAX_PARTS;
        let params = function
            .params()
            .map(|(name, kind)| Ok((name.to_owned(), Shape::of(&kind, &mut budget)?)))
            .collect::<Result<_, &str>>();
        let result = function
            .results()
            .next()
            .map(|kind| Shape::of(&kind, &mut budget))
            .transpose();
        match (params, result, index) {
            (Err(why), ..) | (_, Err(why), _) => self
                .skipped
                .push(format!("the function `{name}` is skipped, because {why}")),
            (Ok(params), Ok(result), Some(index)) => {
                let description = docs.of(interface, name);
                let interface = interface.map(Into::into);
                self.functions.push(Function {
                    tool: name.into(),
                    interface,
                    description,
                    index,
                    params: Shape::Record(params),
                    result,
                });
            }
            _ => {}
        }
    }

    pub fn is_empty(&self) -> bool {
        self.functions.is_empty()
    }

    /// What `list-tools` would return.
    pub fn list(&self) -> String {
        let describe = |function: &Function| {
            let returned = match &function.result {
                Some(Shape::Result(ok, _)) => ok.as_deref(),
                other => other.as_ref(),
            };
            let output = returned
                .filter(|shape| matches!(shape, Shape::Record(_)))
                .map(Shape::schema);
            json!({
                "name": function.tool,
                "description": function.description,
                "inputSchema": function.params.schema(),
                "outputSchema": output,
            })
        };
        json!({ "tools": self.functions.iter().map(describe).collect::<Value>() }).to_string()
    }

    /// Calls a function, and returns an MCP result.
    pub async fn call(
        &self,
        instance: &mut Instance,
        code: &Code,
        tool: &str,
        arguments: &str,
    ) -> wasmtime::Result<Result<String, Failure>> {
        let function = self
            .functions
            .iter()
            .find(|function| function.tool == tool)
            .ok_or_else(|| wasmtime::format_err!("it has no function `{tool}`"))?;
        let params: Vec<Val> = match function.params.to_val(&serde_json::from_str(arguments)?) {
            Ok(Val::Record(fields)) => fields.into_iter().map(|(_, value)| value).collect(),
            other => return Ok(Err(Failure::new("INVALID_ARGUMENTS", other.err().unwrap_or_default()))),
        };
        let mut results = vec![Val::Bool(false); function.result.iter().len()];
        instance
            .function_at(code, Some(&function.index))
            .await?
            .call_async(&mut instance.store, &params, &mut results)
            .await?;
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let returned = match results.pop() {
            Some(Val::Result(Err(error))) => {
                return Ok(Err(Failure::new(
                    Failure::GENERIC,
                    error.map_or("the function failed, and gives no reason".into(), |error| {
                        text(&shape::to_json(*error))
                    }),
                )));
            }
            Some(Val::Result(Ok(value))) => value.map(|value| *value),
            other => other,
        };
        let is_record = matches!(returned, Some(Val::Record(_)));
        let returned = returned.map_or(json!("done"), shape::to_json);
        let mut result = Map::from_iter([("content".into(), json!([{ "type": "text", "text": text(&returned) }]))]);
        if is_record {
            result.insert("structuredContent".into(), returned);
        }
        Ok(Ok(Value::Object(result).to_string()))
    }
}
