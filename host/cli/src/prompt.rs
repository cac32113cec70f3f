//! Asking the person at the terminal.

use std::io::Write;

use anyhow::Result;

use crate::print::inert;

/// Asks until the answer can be used. An empty answer, or the end of the input, gives `None`.
pub fn ask<T>(question: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
    loop {
        eprint!("{} ", inert(question));
        std::io::stderr().flush()?;
        let mut answer = String::new();
        std::io::stdin().read_line(&mut answer)?;
        if answer.trim().is_empty() {
            return Ok(None);
        }
        match parse(answer.trim()) {
            Ok(value) => return Ok(Some(value)),
            Err(error) => eprintln!("{}", inert(&error.to_string())),
        }
    }
}

/// Asks for a yes or a no. An empty answer gives `None`.
pub fn ask_whether(question: &str) -> Result<Option<bool>> {
    ask(question, |answer| match &*answer.to_lowercase() {
        "y" | "yes" => Ok(true),
        "n" | "no" => Ok(false),
        _ => anyhow::bail!("Answer y or n."),
    })
}
