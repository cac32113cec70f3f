//! Keeps a value in a path from leading to another operation, which the operator may have left out or denied.

use percent_encoding::percent_decode_str;
use toolyard_sdk::{Error, Result};

/// Many servers decode a path before they route it.
fn as_routed(path: &str) -> String {
    percent_decode_str(path).decode_utf8_lossy().replace('\\', "/")
}

/// `text` is a value as it goes in the path.
pub fn check_value(argument: &str, text: &str) -> Result<()> {
    let routed = as_routed(text);
    // Java's servers drop what follows a semicolon.
    let leads_away = |part: &str| [".", ".."].contains(&part.split(';').next().unwrap_or_default());
    if routed.trim_matches('/').is_empty() || routed.split('/').any(leads_away) {
        let problem = format!("`{argument}` goes in a path, so it cannot be empty or have `.` or `..` as a part");
        return Err(Error::invalid(problem));
    }
    Ok(())
}

fn segments(path: &str) -> impl Iterator<Item = &str> + Clone {
    let path = path.split(['?', '#']).next().unwrap_or_default();
    path.split('/').filter(|segment| !segment.is_empty())
}

/// How much of a template's segment is fixed, if `segment` fits it.
fn fit(template: &str, segment: &str) -> Option<usize> {
    let Some(((before, _), (_, after))) = template.split_once('{').zip(template.rsplit_once('}')) else {
        return template.eq_ignore_ascii_case(segment).then_some(usize::MAX);
    };
    let fits = segment.strip_prefix(before)?.ends_with(after);
    fits.then_some(before.len() + after.len())
}

/// How fixed each segment is, if the path fits the template. A server prefers the template for which this is greatest.
fn closeness(template: &str, path: &[&str]) -> Option<Vec<usize>> {
    let mut parts = segments(template);
    let fits: Option<Vec<usize>> = path.iter().map(|segment| fit(parts.next()?, segment)).collect();
    fits.filter(|_| parts.next().is_none())
}

/// `path` is `template` with its values in it, and `others` are the templates of the API that have the same method.
pub fn check_route<'a>(path: &str, template: &str, mut others: impl Iterator<Item = &'a str>) -> Result<()> {
    let routed = as_routed(path);
    let routed: Vec<&str> = routed.split('/').filter(|segment| !segment.is_empty()).collect();
    // A value with a slash in it does not fit its own template, and so any that it does fit is closer.
    let own = closeness(template, &routed);
    match others.find(|other| closeness(other, &routed) > own) {
        Some(other) => Err(Error::invalid(format!(
            "with these values, the path would be that of another operation, {other}"
        ))),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_leads_to_no_other_operation() {
        let all = [
            "/items/{id}",
            "/items/{id}/admin",
            "/items/all",
            "/items/{id}.csv",
            "/{kind}/{name}",
            "/files/{path}",
        ];
        for (path, template, is_allowed) in [
            ("/items/7", "/items/{id}", true),
            ("/files/a%2Fb%2Fc", "/files/{path}", true),
            ("/items/7%2Fadmin", "/items/{id}", false),
            ("/items/7%5CAdmin%2F", "/items/{id}", false),
            ("/items/all", "/items/{id}", false),
            ("/items/7.csv", "/items/{id}", false),
            ("/items/7", "/{kind}/{name}", false),
        ] {
            assert_eq!(
                check_route(path, template, all.into_iter()).is_ok(),
                is_allowed,
                "{path}"
            );
        }
        for text in ["", "..", "a%2F..%2Fb", "..%3Bx", "%2F"] {
            assert!(check_value("id", text).is_err(), "{text}");
        }
    }
}
