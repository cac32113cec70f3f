use toolyard_sdk::tool;

/// Greets someone by name.
#[tool(read_only)]
fn greet(name: &str) -> String {
    format!("Hello, {name}!")
}

toolyard_sdk::plugin!(tools: [greet]);

#[cfg(test)]
mod tests {
    #[test]
    fn greets_by_name() {
        assert_eq!(super::greet("Ada"), "Hello, Ada!");
    }
}
