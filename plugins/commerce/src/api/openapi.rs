//! The API's description. `openapi.json`, beside this crate's manifest, is a copy of it.

use toolyard_sdk::{Value, json};

use super::{OPERATIONS, Operation};

pub const PATH: &str = "/public/openapi.json";

fn content(schema: Value) -> Value {
    json!({ "application/json": { "schema": schema } })
}

/// Takes null out of a schema. A query string has no way to say it, and the host leaves it out of a tool's arguments.
pub fn without_null(mut schema: Value) -> Value {
    for key in ["type", "enum"] {
        if let Some(items) = schema.get_mut(key).and_then(Value::as_array_mut) {
            items.retain(|item| !item.is_null() && item != "null");
        }
    }
    match schema["anyOf"].as_array().map(Vec::as_slice) {
        Some([only, null]) if null["type"] == "null" => only.clone(),
        _ => schema,
    }
}

/// Replaces the long list of currencies with a reference, so that the document holds it once.
fn share_currencies(schema: &mut Value) {
    if let Some(currency) = schema["properties"].get_mut("currency") {
        let reference = json!({ "$ref": "#/components/schemas/Currency" });
        *currency = if currency["type"] == "string" {
            reference
        } else {
            json!({ "anyOf": [reference, { "type": "null" }] })
        };
    }
}

fn describe(operation: &Operation) -> Value {
    let (mut body, output) = operation.schemas();
    share_currencies(&mut body);
    let in_path: Vec<&str> = operation.path.split('/').filter_map(Operation::variable).collect();
    let mut parameters = Vec::new();
    let mut rest = json!({});
    for (name, schema) in body["properties"].as_object().cloned().into_iter().flatten() {
        match in_path.contains(&&*name) {
            true => parameters.push(json!({ "name": name, "in": "path", "required": true, "schema": schema })),
            false if operation.method == "GET" => {
                parameters.push(json!({ "name": name, "in": "query", "schema": without_null(schema) }))
            }
            false => rest[name] = schema,
        }
    }
    let error = json!({ "$ref": "#/components/responses/Error" });
    let responses = json!({ operation.status().to_string(): { "description": "Done.", "content": content(output) }, "4XX": error, "5XX": error });
    let mut described = json!({ "operationId": operation.name, "summary": operation.summary, "parameters": parameters, "responses": responses });
    if rest != json!({}) {
        let required: Vec<Value> = body["required"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|name| name.as_str().is_some_and(|name| !in_path.contains(&name)))
            .cloned()
            .collect();
        let is_required = !required.is_empty();
        body["properties"] = rest;
        body["required"] = required.into();
        // OpenAPI's tools know this spelling best.
        body["additionalProperties"] = false.into();
        described["requestBody"] = json!({ "required": is_required, "content": content(body) });
    }
    if operation.is_public() {
        described["security"] = json!([]);
    }
    described
}

pub fn document() -> Value {
    let mut paths = json!({});
    for operation in OPERATIONS {
        paths[operation.path][operation.method.to_lowercase()] = describe(operation);
    }
    let detail = json!({
        "type": "object",
        "properties": { "code": { "type": ["string", "integer"], "description": "A number where the host refused the request." }, "message": { "type": "string" } },
        "required": ["code", "message"],
    });
    let error = json!({ "type": "object", "properties": { "error": detail }, "required": ["error"] });
    json!({
        "openapi": "3.1.0",
        "info": { "title": "Toolyard commerce", "version": "1", "description": "Stores, products, licences, donations and feedback. Money is in integer minor units." },
        "servers": [{ "url": "/plugins/commerce" }],
        "security": [{ "seller": [] }],
        "paths": paths,
        "components": {
            "securitySchemes": { "seller": { "type": "http", "scheme": "bearer", "description": "A key made with `--routes commerce`. Its user is the seller." } },
            "schemas": { "Currency": toolyard_sdk::input_schema::<crate::field::Currency>() },
            "responses": { "Error": { "description": "Refused or failed.", "content": content(error) } },
        },
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_file_describes_the_api_as_it_is() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/openapi.json");
        let current = format!("{:#}\n", super::document());
        if std::env::var_os("UPDATE_OPENAPI").is_some() {
            std::fs::write(path, &current).unwrap();
        }
        assert!(
            std::fs::read_to_string(path).unwrap() == current,
            "run `UPDATE_OPENAPI=1 cargo test -p commerce`"
        );
    }
}
