//! `query_collections`: questions across collections, given as structure and never as SQL.

mod item;
mod sources;

use item::{Item, Role};
use sources::Sources;
use toolyard_sdk::serde_json::Map;
use toolyard_sdk::{Error, Result, ToolOutput, Value, json};

use crate::collection::{Collection, Column};
use crate::filter::{self, Filter, SortKey};
use crate::kind::Kind;
use crate::operand::Operand;
use crate::row::{DEFAULT_LIMIT, Paging, Row};
use crate::tools::object;

pub const NAME: &str = "query_collections";
const MAX_LIMIT: i64 = 1000;
const MAX_ITEMS: usize = 500;

pub fn describe(collections: &[Collection]) -> Value {
    let list_of = |description: &str| json!({ "type": "array", "items": { "type": ["string", "object"] }, "description": description });
    let properties = json!({
        "from": { "type": "string", "description": "A table; without one, all tables are described." },
        "join": list_of(r#"Along foreign keys, either way: "customer", or {"table", "as", "to": an earlier table, "on": the foreign key's column, "optional": true to keep rows without a match, "reverse": true for a self-reference's children}. Joining children repeats their parent's row."#),
        "select": list_of(r#"Columns ("name", "table.name", {"column": "name", "as": "other"}), totals ({"sum": "amount", "as": "spent"}: count, also of "*", count_distinct, sum, avg, min, max) and periods in UTC ({"month": "paid_at"}: year, month, day, hour). With a total, rows are grouped by the rest."#),
        "where": { "type": "object", "description": r#"Each column's value, or operators such as {"gte": 3}: eq, ne, lt, lte, gt, gte, in, contains. "and" and "or" take lists of such objects, and "not" takes one."# },
        "group": list_of("More columns or periods, such as an id where names repeat."),
        "having": { "type": "object", "description": "Like `where`, on the names in `select`." },
        "order": { "type": ["string", "array"], "items": { "type": "string" }, "description": r#"Selected names or columns; "-name" for descending."# },
        "limit": { "type": "integer", "default": DEFAULT_LIMIT, "description": format!("From 1 to {MAX_LIMIT}.") },
        "offset": { "type": "integer" },
    });
    // Whoever is denied a table's list must not read that table here.
    let names = collections
        .iter()
        .flat_map(|collection| [Some(collection.name.clone()), collection.uncut_name()]);
    let covers: Vec<String> = names.flatten().map(|name| format!("list_{name}")).collect();
    json!({
        "name": NAME,
        "description": "Joins, filters, groups and totals the tables that have a list tool.",
        "inputSchema": object(properties, &[]),
        "annotations": { "readOnlyHint": true, "openWorldHint": false },
        "_meta": { "toolyard/covers": covers },
    })
}

/// Each table's columns and keys, which a model needs in order to write a query.
fn tables(collections: &[Collection]) -> Value {
    let describe = |collection: &Collection| {
        let columns: Map<String, Value> = collection
            .columns
            .iter()
            .map(|column| (column.name.clone(), column.kind.plain_name().into()))
            .collect();
        let references = collection.references.iter().map(|reference| {
            let parent = &collections[reference.parent];
            let names = |&(own, other): &(usize, usize)| (&collection.columns[own].name, &parent.columns[other].name);
            let (own, others): (Vec<_>, Vec<_>) = reference.columns.iter().map(names).unzip();
            json!({ "columns": own, "table": parent.name, "to": others })
        });
        let key: Vec<&String> = collection.key_columns().map(|column| &column.name).collect();
        json!({ "name": collection.name, "columns": columns, "key": key, "references": references.collect::<Value>() })
    };
    json!({ "tables": collections.iter().map(describe).collect::<Value>() })
}

fn listed(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn run(collections: &[Collection], arguments: &Value) -> Result<ToolOutput> {
    let Some(from) = arguments["from"].as_str() else {
        let is_a_question = ["join", "select", "where", "group", "having"]
            .iter()
            .any(|key| !arguments[key].is_null());
        return match is_a_question {
            true => Err(Error::invalid("`from` is missing: name the table to start from")),
            false => ToolOutput::of(&tables(collections)),
        };
    };
    let mut filter = Filter::default();
    let sources = Sources::new(collections, from, listed(&arguments["join"]), &mut filter)?;
    filter.add(&arguments["where"], &|name| {
        sources.find(name).map(|(_, operand)| operand)
    })?;
    let selection = Selection::new(&sources, listed(&arguments["select"]), listed(&arguments["group"]))?;

    let paging = Paging::of(arguments, MAX_LIMIT);
    let find = |name: &str| selection.find(name);
    let keys = filter::sort_keys(&arguments["order"], &find)?;
    if let Some(first) = keys.first().filter(|_| !selection.is_grouped) {
        filter.keep_to_the_first(paging.end(), &sources.in_sql, first, &sources.keys())?;
    }
    let columns: Vec<String> = selection
        .selected
        .iter()
        .map(|item| item.operand().selected())
        .collect();
    let mut statement = format!(
        "SELECT {} FROM {}{}",
        columns.join(", "),
        sources.in_sql,
        filter.clause()
    );
    let groups = selection.groups();
    let mut order = keys.iter().map(SortKey::in_sql).collect::<Result<Vec<_>>>()?;
    if !groups.is_empty() {
        statement += &format!(
            " GROUP BY {}",
            groups.iter().map(|item| &*item.sql).collect::<Vec<_>>().join(", ")
        );
    }
    let having = filter
        .all_of(&arguments["having"], &find)
        .map_err(|error| error.context("`having`"))?;
    if !having.is_empty() && !selection.is_grouped {
        return Err(Error::invalid("`having` is for totals and groups; use `where`"));
    } else if !having.is_empty() {
        statement += &format!(" HAVING {}", having.join(" AND "));
    }
    // Ties are settled, so that pages do not overlap and both engines agree.
    let last_keys = if selection.is_grouped {
        groups.iter().map(|item| item.operand()).collect()
    } else {
        sources.keys()
    };
    for operand in last_keys
        .into_iter()
        .filter(|operand| keys.iter().all(|key| key.0.sql != operand.sql))
    {
        order.push(SortKey(operand, false).in_sql()?);
    }
    let names: Vec<&str> = selection.selected.iter().map(|item| &*item.name).collect();
    let show = |index: usize, cell| selection.selected[index].show(cell);
    paging.answer(statement, &order, filter.params, |statement, params| {
        Row::fetch(statement, params, &names, show)
    })
}

/// What a question selects, and what it groups by.
struct Selection<'s, 'a> {
    sources: &'s Sources<'a>,
    selected: Vec<Item<'a>>,
    /// What `group` names.
    others: Vec<Item<'a>>,
    is_grouped: bool,
}

impl<'s, 'a> Selection<'s, 'a> {
    fn new(sources: &'s Sources<'a>, select: &[Value], group: &[Value]) -> Result<Self> {
        if select.len() + group.len() > MAX_ITEMS {
            return Err(Error::invalid(format!(
                "`select` and `group` have more than the limit of {MAX_ITEMS} items"
            )));
        }
        let is_grouped = !group.is_empty() || select.iter().any(item::is_total);
        let every_column: Vec<Value> = sources
            .first()
            .columns
            .iter()
            .map(|column| json!(column.name))
            .collect();
        let select = [select, group, &every_column]
            .into_iter()
            .find(|items| !items.is_empty())
            .unwrap_or_default();
        let selected = select
            .iter()
            .map(|written| Item::new(sources, written, is_grouped))
            .collect::<Result<Vec<_>>>()?;
        let is_repeated =
            |(index, item): &(usize, &Item)| selected[..*index].iter().any(|other| other.name == item.name);
        if let Some((_, twin)) = selected.iter().enumerate().find(is_repeated) {
            return Err(Error::invalid(format!(
                "`select` has `{}` twice; give one another name with `as`",
                twin.name
            )));
        }
        let mut others = Vec::new();
        for written in group
            .iter()
            .filter(|written| selected.iter().all(|item| **written != item.name))
        {
            others.push(Item::new(sources, written, true).map_err(|error| error.context("`group`"))?);
        }
        if group.iter().any(item::is_total) {
            return Err(Error::invalid(
                "`group` takes columns and periods; put totals in `select`",
            ));
        }
        let is_grouped_by =
            |source, column: &Column| selected.iter().chain(&others).any(|item| item.is(source, column));
        for item in selected.iter().filter(|item| item.adds_up) {
            sources.check_counted_once(item.source, &item.origin.name, is_grouped_by)?;
        }
        Ok(Self {
            sources,
            selected,
            others,
            is_grouped,
        })
    }

    /// What `having` or `order` means by a name.
    fn find(&self, name: &str) -> Result<Operand<'_>> {
        let items = || self.selected.iter().chain(&self.others);
        if let Some(item) = items().find(|item| item.name == name) {
            return Ok(item.operand());
        }
        let unknown = || {
            let names: Vec<&str> = items().map(|item| &*item.name).collect();
            Error::invalid(format!(
                "`{name}` is neither selected nor grouped by; those are {}",
                names.join(", ")
            ))
        };
        match self.sources.find(name) {
            found if !self.is_grouped => found.map(|(_, operand)| operand),
            Ok((source, operand)) => items()
                .find(|item| item.is(source, operand.column))
                .map(Item::operand)
                .ok_or_else(unknown),
            Err(_) => Err(unknown()),
        }
    }

    /// What goes in `GROUP BY`.
    fn groups(&self) -> Vec<&Item<'a>> {
        let mut groups: Vec<&Item> = Vec::new();
        for item in self
            .others
            .iter()
            .chain(&self.selected)
            .filter(|item| self.is_grouped && item.role != Role::Total)
        {
            if groups.iter().all(|other| other.sql != item.sql) {
                groups.push(item);
            }
        }
        // A table's key decides its other columns. PostgreSQL sees that for itself, and SQLite would sort by them all.
        let has_whole_key = |item: &Item| {
            let mut key = item.collection.key_columns().peekable();
            key.peek().is_some()
                && key.all(|part| {
                    groups
                        .iter()
                        .any(|other| other.is(item.source, part) && part.kind != Kind::StoredTime)
                })
        };
        let is_needed = |item: &&Item| {
            item.collection.is_on_postgres
                || !has_whole_key(item)
                || item.collection.key_columns().any(|part| item.is(item.source, part))
        };
        groups.iter().copied().filter(is_needed).collect()
    }
}
