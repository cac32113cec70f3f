//! Patterns as npm reads them in `files` and in ignore files: globs with braces and extglobs, in any case.

/// Each pair of braces multiplies the expansions, and no real pattern has this many.
const MAX_EXPANSIONS: usize = 1000;

/// The ranges of the POSIX classes. Names are matched in lower case, so `[:upper:]` is `a-z` too.
const NAMED_CLASSES: [(&str, &str); 7] = [
    ("[:alpha:]", "a-z"),
    ("[:lower:]", "a-z"),
    ("[:upper:]", "a-z"),
    ("[:digit:]", "0-9"),
    ("[:alnum:]", "a-z0-9"),
    ("[:xdigit:]", "a-f0-9"),
    ("[:space:]", " "),
];

enum Token {
    Character(char),
    AnyCharacter,
    AnyText,
    /// Whether it is negated, and its ranges.
    Class(bool, Vec<(char, char)>),
    /// Such as `+(a|b)`: the sign, and the choices.
    Group(char, Vec<Vec<Token>>),
}

enum Segment {
    /// `**`
    AnyFolders,
    Name(Vec<Token>),
}

pub struct Pattern(Vec<Vec<Segment>>);

/// The ends of the parts of the group that `text` starts in, the last being the group's own end.
fn part_ends(text: &[char], [open, between, close]: [char; 3]) -> Option<Vec<usize>> {
    let mut ends = Vec::new();
    let mut depth = 0;
    let mut at = 0;
    loop {
        match *text.get(at)? {
            '\\' => at += 1,
            character if character == open => depth += 1,
            character if character == close && depth > 0 => depth -= 1,
            character if character == close => return Some([ends, vec![at]].concat()),
            character if character == between && depth == 0 => ends.push(at),
            _ => {}
        }
        at += 1;
    }
}

fn parts<'a>(text: &'a [char], ends: &[usize]) -> Vec<&'a [char]> {
    let starts = [0].into_iter().chain(ends.iter().map(|end| end + 1));
    starts.zip(ends).map(|(start, end)| &text[start..*end]).collect()
}

/// The values of a range such as `1..3`, `08..10` or `a..c`.
fn sequence(text: &[char]) -> Option<Vec<Vec<char>>> {
    if let [first @ 'a'..='z', '.', '.', last @ 'a'..='z'] = text {
        return Some(
            (*first.min(last)..=*first.max(last))
                .map(|letter| vec![letter])
                .collect(),
        );
    }
    let text = String::from_iter(text);
    let (first, last) = text.split_once("..")?;
    let is_padded = [first, last].iter().any(|end| end.len() > 1 && end.starts_with('0'));
    let width = if is_padded { first.len().max(last.len()) } else { 0 };
    let first: u32 = first.parse().ok()?;
    let last: u32 = last.parse().ok()?;
    let numbers = (first.min(last)..=first.max(last)).take(MAX_EXPANSIONS);
    Some(
        numbers
            .map(|number| format!("{number:0width$}").chars().collect())
            .collect(),
    )
}

fn expand_braces(text: &[char], expansions: &mut Vec<Vec<char>>) {
    let is_opening = |at: &usize| text[*at] == '{' && (*at == 0 || text[at - 1] != '\\');
    let braces = |at: usize| {
        let inside = &text[at + 1..];
        let ends = part_ends(inside, ['{', ',', '}'])?;
        let choices = match &parts(inside, &ends)[..] {
            [only] => sequence(only)?,
            several => several.iter().map(|choice| choice.to_vec()).collect(),
        };
        Some((&text[..at], choices, &inside[ends.last()? + 1..]))
    };
    let Some((before, choices, after)) = (0..text.len()).filter(is_opening).find_map(braces) else {
        expansions.push(text.into());
        return;
    };
    for choice in choices {
        if expansions.len() < MAX_EXPANSIONS {
            expand_braces(&[before, &choice, after].concat(), expansions);
        }
    }
}

/// A class, from just after its `[`, and how many characters it takes up.
fn class(text: &[char]) -> Option<(Token, usize)> {
    let start = usize::from(matches!(text.first()?, '!' | '^'));
    let end = (start + 1..text.len()).find(|at| text[*at] == ']')?;
    let mut rest = &text[start..end];
    let mut ranges = Vec::new();
    while let [low, after @ ..] = rest {
        let (high, after) = if let ['-', high, after @ ..] = after {
            (high, after)
        } else {
            (low, after)
        };
        ranges.push((*low, *high));
        rest = after;
    }
    Some((Token::Class(start == 1, ranges), end + 1))
}

fn tokens(mut text: &[char]) -> Vec<Token> {
    let mut all = Vec::new();
    while let [first, rest @ ..] = text {
        let group = rest
            .strip_prefix(&['('])
            .filter(|_| "?*+@!".contains(*first))
            .and_then(|inside| {
                let ends = part_ends(inside, ['(', '|', ')'])?;
                Some((
                    Token::Group(*first, parts(inside, &ends).into_iter().map(tokens).collect()),
                    ends[ends.len() - 1] + 2,
                ))
            });
        let (token, taken) = group.unwrap_or_else(|| match (first, rest.first()) {
            ('\\', Some(escaped)) => (Token::Character(*escaped), 1),
            ('*', _) => (Token::AnyText, 0),
            ('?', _) => (Token::AnyCharacter, 0),
            ('[', _) => class(rest).unwrap_or((Token::Character('['), 0)),
            _ => (Token::Character(*first), 0),
        });
        if !matches!((all.last(), &token), (Some(Token::AnyText), Token::AnyText)) {
            all.push(token);
        }
        text = &rest[taken..];
    }
    all
}

/// Every way to cut a text in two.
fn cuts(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.char_indices()
        .map(|(at, _)| at)
        .chain([text.len()])
        .map(|at| text.split_at(at))
}

fn fits(tokens: &[Token], text: &str) -> bool {
    let [token, rest @ ..] = tokens else {
        return text.is_empty();
    };
    let next_is = |test: &dyn Fn(char) -> bool| text.strip_prefix(test).is_some_and(|after| fits(rest, after));
    match token {
        Token::Character(wanted) => next_is(&|character| character == *wanted),
        Token::AnyCharacter => next_is(&|_| true),
        Token::Class(is_negated, ranges) => {
            next_is(&|character| ranges.iter().any(|(low, high)| (*low..=*high).contains(&character)) != *is_negated)
        }
        Token::AnyText => cuts(text).any(|(_, after)| fits(rest, after)),
        Token::Group(sign, choices) => {
            let is_a_choice = |part: &str| choices.iter().any(|choice| fits(choice, part));
            let once = || cuts(text).any(|(part, after)| is_a_choice(part) && fits(rest, after));
            let again = || {
                cuts(text)
                    .skip(1)
                    .any(|(part, after)| is_a_choice(part) && fits(tokens, after))
            };
            match sign {
                '@' => once(),
                '?' => fits(rest, text) || once(),
                '+' => once() || again(),
                '*' => fits(rest, text) || again(),
                _ => !once() && cuts(text).any(|(_, after)| fits(rest, after)),
            }
        }
    }
}

/// With `is_start`, a path also matches if a longer one could.
fn follows(segments: &[Segment], path: &[&str], is_start: bool) -> bool {
    match (segments, path) {
        ([], [] | [""]) => true,
        ([], _) => false,
        (_, []) => is_start,
        ([Segment::AnyFolders], _) => true,
        ([Segment::AnyFolders, rest @ ..], _) => {
            is_start || (0..path.len()).any(|skipped| follows(rest, &path[skipped..], false))
        }
        ([Segment::Name(tokens), rest @ ..], [name, after @ ..]) => {
            let needs_a_name = matches!(tokens[..], [Token::AnyText]);
            !(needs_a_name && name.is_empty()) && fits(tokens, name) && follows(rest, after, is_start)
        }
    }
}

impl Pattern {
    pub fn new(text: &str) -> Self {
        let mut expansions = Vec::new();
        let plain = text.to_lowercase().replace("//", "/");
        let plain = NAMED_CLASSES
            .iter()
            .fold(plain, |text, (name, ranges)| text.replace(name, ranges));
        expand_braces(&plain.chars().collect::<Vec<_>>(), &mut expansions);
        let segment = |name: &[char]| {
            if name == ['*', '*'] {
                Segment::AnyFolders
            } else {
                Segment::Name(tokens(name))
            }
        };
        Self(
            expansions
                .iter()
                .map(|expansion| expansion.split(|character| *character == '/').map(segment).collect())
                .collect(),
        )
    }

    /// `path` is in lower case. A pattern without a `/` is about its last name.
    pub fn matches(&self, path: &[&str], is_start: bool) -> bool {
        let name = path
            .iter()
            .rfind(|name| !name.is_empty())
            .map_or(&[][..], std::slice::from_ref);
        self.0
            .iter()
            .any(|segments| follows(segments, if segments.len() == 1 { name } else { path }, is_start))
    }

    /// Whether it is a single name, with or without a `/` after it.
    pub fn is_one_name(&self) -> bool {
        let is_one = |segments: &Vec<Segment>| match &segments[..] {
            [_, Segment::Name(last)] => last.is_empty(),
            all => all.len() == 1,
        };
        self.0.iter().any(is_one)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_pattern_tells_its_paths_from_others() {
        for (pattern, matching, other) in [
            ("dist/**/!(*.tsbuildinfo)", "dist/lib/a.js", "dist/a.tsbuildinfo"),
            ("*.@(js|d.ts)", "lib/a.d.ts", "lib/a.ts"),
            ("v+([0-9]).?(m)js", "v12.mjs", "v.js"),
            ("v{08..10}[[:alpha:]]", "v09b", "v9b"),
            ("{a,b{c,d}}/*", "bd/x", "b/x"),
            ("README{,.*[^~$]}", "readme.md", "readme.md~"),
            (r"\[id].js", "[id].js", "i.js"),
        ] {
            let matches = |path: &str| Pattern::new(pattern).matches(&path.split('/').collect::<Vec<_>>(), false);
            assert!(matches(matching) && !matches(other), "{pattern}");
        }
    }
}
