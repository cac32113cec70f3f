use toolyard_sdk::tool;

/// Returns the text that it is given.
#[tool(read_only)]
fn echo(text: String) -> String {
    text
}

toolyard_sdk::plugin!(tools: [echo]);
