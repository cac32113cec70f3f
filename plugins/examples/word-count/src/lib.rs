//! A function of your own, beside the tools of collections and on the same database:
//!
//! ```toml
//! [plugins.word_count]
//! prefix = ""
//! sql = { share = "collections" }
//! ```

use toolyard_sdk::{Result, caller, data, sql, tool};

#[data]
struct Count {
    words: usize,
    /// Shared SQL sees every row, so a function that serves owned rows filters by this itself.
    counted_for: Option<String>,
}

/// Counts the words in a post's body.
#[tool(read_only)]
fn count_words(id: i64) -> Result<Count> {
    let body: Option<String> = sql::one("SELECT body FROM posts WHERE id = $1", (id,))?;
    Ok(Count {
        words: body.unwrap_or_default().split_whitespace().count(),
        counted_for: caller(),
    })
}

toolyard_sdk::plugin!(tools: [count_words], wants: toolyard_sdk::Wants::new().sql());
