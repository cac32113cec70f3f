//! What the host makes of a tool's definition: how it is checked, approved and run.

use serde_json::{Map, Value, json};
use toolyard_protocol::headers::MirroredArgument;

use super::naming::ToolNames;
use super::schema::{self, Schema};
use super::{Runtime, lenient};
use crate::config::Approval;
use crate::globs::Globs;

const LONG_RUNNING: &str = "toolyard/long-running";

pub(crate) struct Tool {
    pub schema: Schema,
    pub writes: bool,
    pub needs_approval: bool,
    /// The host added `approved`, so the plugin must not be handed it.
    pub hides_approved: bool,
    pub mirrored: Vec<MirroredArgument>,
    pub long_running: Option<LongRunning>,
    /// Its server, of 2025-11-25, runs it only as a task.
    pub is_a_servers_task: bool,
}

/// How a tool that may take long is run.
#[derive(Clone, Copy, Default)]
pub(crate) struct LongRunning {
    /// A client of 2026-07-28 that takes no tasks is refused, and not kept waiting.
    pub needs_a_task: bool,
    /// Its first questions are asked before it becomes a task.
    pub asks_first: bool,
}

impl LongRunning {
    /// Takes the mark out of a definition. It is `true`, or an object of options.
    fn take_from(definition: &mut Map<String, Value>) -> Option<Self> {
        let mark = definition
            .get_mut("_meta")?
            .as_object_mut()?
            .shift_remove(LONG_RUNNING)?;
        let long_running = Self {
            needs_a_task: mark["required"] == true,
            asks_first: mark["asksFirst"] == true,
        };
        Some(long_running).filter(|_| mark == true || mark.is_object())
    }
}

fn member<'a>(definition: &'a Map<String, Value>, key: &str) -> &'a Value {
    definition.get(key).unwrap_or(&Value::Null)
}

impl Tool {
    pub(super) fn new(
        names: &ToolNames,
        covers: &[String],
        definition: &mut Map<String, Value>,
        runtime: &Runtime,
        remarks: &mut Vec<String>,
    ) -> Result<Self, String> {
        let plan = &runtime.plan;
        let config = &plan.terms.config;
        let is_among = |globs: &Globs| globs.matches_name(&names.exposed) || globs.matches_name(&names.usual);
        let writes = member(definition, "annotations")["readOnlyHint"] != true && !is_among(&config.read_only);
        if !writes {
            definition.entry("annotations").or_insert(json!({}))["readOnlyHint"] = true.into();
        }
        if let Some(description) = names.find_in(&config.descriptions) {
            definition.insert("description".into(), description.as_str().into());
        }
        let declares_approval = member(definition, "_meta")["toolyard/approval"] == true;
        let needs_approval = declares_approval || plan.asks_approval_for(&names.exposed, covers, writes);
        let is_a_servers_task = runtime.is_a_server() && member(definition, "execution")["taskSupport"] == "required";
        let is_named_long = is_a_servers_task || is_among(&config.long_running);
        let long_running =
            LongRunning::take_from(definition).or(Some(LongRunning::default()).filter(|_| is_named_long));
        remarks.extend(names.remarks(runtime));

        if let Some(output) = definition.get_mut("outputSchema")
            && let Err(problem) = check_output(output, runtime, remarks)
        {
            if !runtime.is_a_server() {
                return Err(problem);
            }
            definition.shift_remove("outputSchema");
            remarks.push(format!("is served without its output schema, because {problem}"));
        }
        let input = definition.entry("inputSchema").or_insert(json!({}));
        if runtime.is_a_server() {
            mend_input(input, remarks);
        }
        schema::tidy(input, "input", remarks)?;
        if input["type"] != "object" {
            return Err(r#"its input schema must have `"type": "object"` at the root"#.into());
        }
        let approved = json!({
            "type": "boolean",
            "description": "Needed; true only if the user has approved this very call.",
        });
        let hides_approved = needs_approval && schema::add_property(input, "approved", approved);
        if hides_approved && plan.terms.approval == Approval::Operator {
            input["properties"]["approved"]["description"] =
                "Not needed: the call waits for the operator's approval.".into();
        }
        // A call without `approved` should get APPROVAL_REQUIRED, not a complaint about the schema.
        if needs_approval && let Some(Value::Array(required)) = input.get_mut("required") {
            required.retain(|key| key != "approved");
        }
        Ok(Self {
            schema: compile_input(input, runtime, remarks)?,
            writes,
            needs_approval,
            hides_approved,
            mirrored: MirroredArgument::find_all(input)?,
            long_running,
            is_a_servers_task,
        })
    }
}

fn mend_input(input: &mut Value, remarks: &mut Vec<String>) {
    lenient::mend_root(input);
    if let Err(problem) = MirroredArgument::find_all(input) {
        lenient::drop_header_marks(input);
        remarks.push(format!("is served without its marks for headers, because {problem}"));
    }
}

fn compile(listed: &mut Value, runtime: &Runtime) -> Result<Schema, String> {
    let mut enforced = schema::take_closures(listed);
    if runtime.is_a_server() {
        lenient::leave_to_the_server(&mut enforced);
    }
    Schema::compile(&enforced)
}

/// Clients compile an output schema, and some lose every tool if they cannot.
fn check_output(output: &mut Value, runtime: &Runtime, remarks: &mut Vec<String>) -> Result<(), String> {
    if runtime.is_a_server() {
        lenient::mend_root(output);
        lenient::drop_output_patterns(output);
    }
    schema::tidy(output, "output", remarks)?;
    if runtime.plan.terms.config.receipt_in_payload {
        let receipt = json!({ "type": "object" });
        schema::add_property(output, "receipt", receipt);
    }
    compile(output, runtime).map_err(|problem| format!("its output schema {problem}"))?;
    Ok(())
}

fn compile_input(input: &mut Value, runtime: &Runtime, remarks: &mut Vec<String>) -> Result<Schema, String> {
    match compile(input, runtime) {
        Ok(schema) => Ok(schema),
        Err(problem) if runtime.is_a_server() => {
            remarks.push(format!(
                "has its arguments checked only by the server, because its input schema {problem}"
            ));
            Schema::compile(&json!({ "type": "object" }))
        }
        Err(problem) => Err(format!("its input schema {problem}")),
    }
}
