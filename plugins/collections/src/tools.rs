//! Each collection's tools, with schemas drawn from its columns.

use toolyard_sdk::serde_json::Map;
use toolyard_sdk::{Value, json};

use crate::collection::{Collection, Column, Fill};
use crate::kind::Kind;
use crate::row::DEFAULT_LIMIT;
use crate::rows::MAX_LIMIT;

/// An object's schema. The host refuses unknown members by `{"not": {}}`, which unlike `false` breaks no client.
pub fn object(properties: Value, required: &[&str]) -> Value {
    let mut schema = json!({ "type": "object", "properties": properties, "additionalProperties": { "not": {} } });
    if !required.is_empty() {
        schema["required"] = json!(required);
    }
    schema
}

/// The column's schema, admitting these types besides.
fn field(column: &Column, also: &[&str]) -> Value {
    let mut schema = column.kind.schema();
    if let Some(types) = schema.get_mut("type") {
        let all: Vec<Value> = types
            .as_array()
            .into_iter()
            .flatten()
            .cloned()
            .chain(also.iter().map(|name| json!(name)))
            .collect();
        *types = if all.len() == 1 { all[0].clone() } else { all.into() };
    }
    if column.kind == Kind::Enum && !also.contains(&"object") {
        schema["enum"] = column
            .values
            .iter()
            .map(|value| json!(value))
            .chain(also.contains(&"null").then_some(Value::Null))
            .collect();
    }
    if column.kind == Kind::Integer && column.is_time_by_name() && !toolyard_sdk::sql::is_postgres().unwrap_or(true) {
        schema["description"] = "If it counts time, also a time such as 2027-01-31T09:00:00Z.".into();
    }
    if let Some(description) = &column.description {
        schema["description"] = json!(description);
    }
    schema
}

fn fields<'a>(columns: impl Iterator<Item = &'a Column>, is_new: bool) -> Value {
    let mut properties = Map::new();
    let mut required = Vec::new();
    for column in columns {
        let mut schema = field(column, if column.is_nullable { &["null"] } else { &[] });
        match &column.fill {
            Fill::Required if is_new => required.push(&*column.name),
            Fill::Default(default) if is_new => schema["default"] = default.clone(),
            _ => {}
        }
        properties.insert(column.name.clone(), schema);
    }
    object(properties.into(), &required)
}

fn list_arguments(collection: &Collection) -> Value {
    let mut conditions = object(
        collection
            .columns
            .iter()
            .map(|column| (&*column.name, field(column, &["object", "null"])))
            .collect(),
        &[],
    );
    conditions["description"] =
        r#"Each field's value, or operators such as {"gte": 3}: eq, ne, lt, lte, gt, gte, in, contains."#.into();
    let properties = json!({
        "limit": { "type": "integer", "default": DEFAULT_LIMIT, "description": format!("From 1 to {MAX_LIMIT}.") },
        "offset": { "type": "integer" },
        "where": conditions,
        "order": { "type": ["string", "array"], "items": { "type": "string" }, "description": r#"A field, or several; "-field" or "field desc" for descending."# },
    });
    object(properties, &[])
}

pub fn describe(collection: &Collection) -> Vec<Value> {
    let (rows, row) = if collection.owner.is_some() {
        ("your own rows", "one of your own rows")
    } else {
        ("rows", "a row")
    };
    let tool = |verb: &str, does: String, input: Value, annotations: Value| {
        let about = collection
            .description
            .iter()
            .map(|description| format!(" {description}"))
            .collect::<String>();
        let mut tool = json!({ "name": format!("{verb}_{}", collection.name), "description": does + &about, "inputSchema": input, "annotations": annotations });
        if let Some(uncut) = collection.uncut_name() {
            tool["_meta"]["toolyard/covers"] = json!([format!("{verb}_{uncut}")]);
        }
        tool
    };
    let table = &collection.table;
    let reads = json!({ "readOnlyHint": true, "openWorldHint": false });
    let writes = |destructive: bool| json!({ "readOnlyHint": false, "destructiveHint": destructive, "idempotentHint": destructive, "openWorldHint": false });
    let key: Vec<&str> = collection.key_columns().map(|column| &*column.name).collect();
    let id = match key[..] {
        ["id"] => json!({ "type": ["string", "number"] }),
        [only] => json!({ "type": ["string", "number"], "description": format!("The row's `{only}`.") }),
        _ => {
            json!({ "type": ["object", "array", "string"], "items": {}, "description": format!("An object with the row's `{}`.", key.join("` and `")) })
        }
    };

    let mut tools = vec![tool(
        "list",
        format!("Lists {rows} of {table}."),
        list_arguments(collection),
        reads.clone(),
    )];
    if !key.is_empty() {
        tools.push(tool(
            "get",
            format!("Gets {row} of {table}, by its id."),
            object(json!({ "id": id }), &["id"]),
            reads,
        ));
    }
    if !key.is_empty() && !collection.is_read_only {
        let settable = |column: &&Column| column.fill != Fill::Automatic;
        // The key's columns are included, so that a row can be sent back with its id unchanged.
        let changeable = fields(
            collection
                .columns
                .iter()
                .filter(|column| settable(column) || key.contains(&&*column.name)),
            false,
        );
        let new = fields(collection.columns.iter().filter(settable), true);
        tools.extend([
            tool(
                "create",
                format!("Adds a row to {table}, and returns it as stored."),
                object(json!({ "fields": new }), &["fields"]),
                writes(false),
            ),
            tool(
                "update",
                format!("Changes the given fields of {row} in {table}."),
                object(json!({ "id": id, "fields": changeable }), &["id", "fields"]),
                writes(true),
            ),
            tool(
                "delete",
                format!("Deletes {row} from {table}."),
                object(json!({ "id": id }), &["id"]),
                writes(true),
            ),
        ]);
        if let (None, false, Some(delete)) = (&collection.owner, collection.is_the_example, tools.last_mut()) {
            let message = format!(
                "the collection {} is writable and has no owner column, so every caller can change every row",
                collection.name
            );
            let fix = "set `owner` on the collection, or `read_only = true`";
            delete["_meta"]["toolyard/caution"] = json!({ "message": message, "fix": fix });
        }
    }
    tools
}
