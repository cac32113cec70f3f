use regex::{Regex, RegexBuilder};

/// Matching takes time in proportion to both the number of expressions and the URI's length.
const MAX_EXPRESSIONS: usize = 64;
pub(super) const MAX_URI_BYTES: usize = 64 << 10;

/// A pattern for the URIs that an RFC 6570 template can expand to.
pub(super) fn to_regex(template: &str) -> Result<Regex, String> {
    if template.matches('{').count() > MAX_EXPRESSIONS {
        return Err(format!("its `uriTemplate` has more than {MAX_EXPRESSIONS} expressions"));
    }
    let mut pattern = String::from("^");
    let mut rest = template;
    while let Some((literal, after)) = rest.split_once('{') {
        let (expression, after) = after.split_once('}').ok_or("its `uriTemplate` has a `{` with no `}`")?;
        pattern += &regex::escape(literal);
        pattern += match expression.chars().next() {
            Some('+') => ".+",
            Some('#') => "(?:#.*)?",
            Some('/') if expression.contains(['*', ',']) => "(?:/[^?#]*)?",
            Some('/') => "(?:/[^/?#]*)?",
            Some('.') => r"(?:\.[^/?#]*)?",
            Some(';') => "(?:;[^/?#]*)?",
            Some('?') => r"(?:\?[^#]*)?",
            Some('&') => "(?:&[^#]*)?",
            _ => "[^/?#]+",
        };
        rest = after;
    }
    RegexBuilder::new(&format!("{pattern}{}$", regex::escape(rest)))
        .size_limit(1 << 20)
        .build()
        .map_err(|_| "its `uriTemplate` is too long".into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_template_matches_only_its_own_expansions() {
        for (template, uri, matches) in [
            ("test://t/{id}/data", "test://t/123/data", true),
            ("test://t/{id}/data", "test://t/1/2/data", false),
            ("test://t/{id}/data", "test://t//data", false),
            ("file:///{+path}", "file:///a/b.txt", true),
            ("db://a.b/{table}{?limit}", "db://a.b/posts?limit=1", true),
            ("db://a.b/{table}{?limit}", "db://aXb/posts", false),
        ] {
            assert_eq!(
                super::to_regex(template).unwrap().is_match(uri),
                matches,
                "{template} {uri}"
            );
        }
    }
}
