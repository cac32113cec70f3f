//! The tables of a question, joined along their foreign keys.

use toolyard_sdk::serde::{self, Deserialize};
use toolyard_sdk::{Error, Result, Value, sql};

use crate::collection::{Collection, Column};
use crate::filter::Filter;
use crate::operand::Operand;

const MAX_JOINS: usize = 8;

#[derive(Default, Deserialize)]
#[serde(crate = "serde", deny_unknown_fields)]
struct Join {
    table: String,
    #[serde(rename = "as")]
    name: Option<String>,
    to: Option<String>,
    on: Option<String>,
    optional: Option<bool>,
    reverse: Option<bool>,
}

struct Source<'a> {
    /// What the question calls it.
    name: String,
    /// Its place among the collections.
    place: usize,
    collection: &'a Collection,
    is_optional: bool,
    /// The earlier tables' rows decide which of its rows is joined.
    is_parent: bool,
    /// The earlier table that it is joined to.
    joined_to: Option<usize>,
    /// Its own columns that it is joined by.
    joined_by: Vec<usize>,
}

/// One way to join a table to an earlier one.
struct Route<'a> {
    earlier: usize,
    /// The foreign key's first column.
    key: &'a str,
    /// Each column of the new table, with the earlier one's that it must equal.
    columns: Vec<(usize, usize)>,
    leads_to_parent: bool,
}

pub struct Sources<'a> {
    collections: &'a [Collection],
    all: Vec<Source<'a>>,
    /// What follows `FROM`.
    pub in_sql: String,
}

/// A table's alias in the SQL. The question's own names never reach the SQL.
fn alias(source: usize) -> String {
    format!("t{source}")
}

impl Source<'_> {
    /// Whether several of the caller's rows here are joined to one earlier row. A foreign key may be unique.
    fn has_siblings(&self) -> Result<bool> {
        if self.is_parent || self.joined_by.is_empty() {
            return Ok(false);
        }
        let collection = self.collection;
        let name = |column: &usize| collection.refer_to(&collection.columns[*column].name);
        let columns: Vec<String> = self.joined_by.iter().map(name).collect();
        let mut filter = Filter::new(collection)?;
        filter
            .conditions
            .extend(columns.iter().map(|column| format!("{column} IS NOT NULL")));
        let statement = format!(
            "SELECT count(*) FROM {}{} GROUP BY {} HAVING count(*) > 1 LIMIT 1",
            collection.in_sql,
            filter.clause(),
            columns.join(", ")
        );
        Ok(sql::first::<i64>(&statement, filter.params.0)?.is_some())
    }
}

impl<'a> Sources<'a> {
    /// Joins the tables, and keeps each to the caller's rows through `filter`.
    pub fn new(collections: &'a [Collection], from: &str, joins: &[Value], filter: &mut Filter) -> Result<Self> {
        if joins.len() > MAX_JOINS {
            return Err(Error::invalid(format!(
                "`join` has more than the limit of {MAX_JOINS} tables"
            )));
        }
        let mut sources = Self {
            collections,
            all: Vec::new(),
            in_sql: String::new(),
        };
        let place = sources.place_of(from)?;
        let collection = &collections[place];
        sources.in_sql = format!("{} AS {}", collection.in_sql, alias(0));
        sources.all.push(Source {
            name: from.into(),
            place,
            collection,
            is_optional: false,
            is_parent: false,
            joined_to: None,
            joined_by: Vec::new(),
        });
        let owner_condition = filter.owner_condition(collection, &alias(0))?;
        filter.conditions.extend(owner_condition);
        for written in joins {
            let join = match written {
                Value::String(table) => Ok(Join {
                    table: table.clone(),
                    ..Join::default()
                }),
                other => Join::deserialize(other).map_err(|error| Error::invalid(error.to_string())),
            };
            join.and_then(|join| sources.join(join, filter))
                .map_err(|error| error.context("`join`"))?;
        }
        Ok(sources)
    }

    pub fn first(&self) -> &'a Collection {
        self.all[0].collection
    }

    fn place_of(&self, table: &str) -> Result<usize> {
        let find = |test: &dyn Fn(&Collection) -> bool| self.collections.iter().position(test);
        let found = find(&|other| other.name == table).or_else(|| find(&|other| other.table == table));
        found
            .or_else(|| find(&|other| other.table.eq_ignore_ascii_case(table)))
            .ok_or_else(|| {
                Error::invalid(format!(
                    "there is no table `{table}`; call this with no arguments to see those that there are"
                ))
            })
    }

    fn source_named(&self, name: &str) -> Option<usize> {
        let by_table = || {
            self.all
                .iter()
                .position(|source| self.place_of(name).is_ok_and(|place| place == source.place))
        };
        self.all.iter().position(|source| source.name == name).or_else(by_table)
    }

    fn routes_to(&self, place: usize) -> Vec<Route<'a>> {
        let mut routes = Vec::new();
        let new = &self.collections[place];
        for (earlier, source) in self.all.iter().enumerate() {
            for reference in source
                .collection
                .references
                .iter()
                .filter(|reference| reference.parent == place)
            {
                let columns = reference.columns.iter().map(|(own, other)| (*other, *own)).collect();
                let key = &source.collection.columns[reference.columns[0].0].name;
                routes.push(Route {
                    earlier,
                    key,
                    columns,
                    leads_to_parent: true,
                });
            }
            for reference in new
                .references
                .iter()
                .filter(|reference| reference.parent == source.place)
            {
                let key = &new.columns[reference.columns[0].0].name;
                routes.push(Route {
                    earlier,
                    key,
                    columns: reference.columns.clone(),
                    leads_to_parent: false,
                });
            }
        }
        routes
    }

    fn choose_route(&self, join: &Join, place: usize) -> Result<Route<'a>> {
        let unknown =
            |name: &String| Error::invalid(format!("`to` is `{name}`, which is no earlier table of this question"));
        let earlier = join
            .to
            .as_ref()
            .map(|name| self.source_named(name).ok_or_else(|| unknown(name)))
            .transpose()?;
        let mut routes = self.routes_to(place);
        let is_reversed = join.reverse == Some(true);
        let choices: Vec<String> = routes
            .iter()
            .map(|route| format!(r#"{{"to": "{}", "on": "{}"}}"#, self.all[route.earlier].name, route.key))
            .collect();
        routes.retain(|route| {
            let is_to_itself = self.all[route.earlier].place == place;
            earlier.is_none_or(|earlier| earlier == route.earlier)
                && join.on.as_deref().is_none_or(|on| {
                    on == route.key || on.strip_suffix(route.key).is_some_and(|table| table.ends_with('.'))
                })
                && if is_reversed {
                    !route.leads_to_parent
                } else {
                    route.leads_to_parent || !is_to_itself
                }
        });
        match (routes.pop(), routes.is_empty(), &join.table) {
            (Some(route), true, _) => Ok(route),
            (_, _, table) if choices.is_empty() => Err(Error::invalid(format!(
                "no foreign key links `{table}` to the tables before it; call this with no arguments to see the foreign keys"
            ))),
            (_, _, table) => Err(Error::invalid(format!(
                "say how to join `{table}`, with one of {}",
                choices.join(", ")
            ))),
        }
    }

    fn join(&mut self, join: Join, filter: &mut Filter) -> Result<()> {
        let place = self.place_of(&join.table)?;
        let collection = &self.collections[place];
        let name = join.name.clone().unwrap_or_else(|| join.table.clone());
        if self.all.iter().any(|source| source.name == name) {
            return Err(Error::invalid(format!(
                "`{name}` is in the question twice; give one another name with `as`"
            )));
        }
        let route = self.choose_route(&join, place)?;
        let own = alias(self.all.len());
        let earlier = self.all[route.earlier].collection;
        let equal = |&(new, old): &(usize, usize)| {
            let new = collection.quote(&collection.columns[new].name);
            let old = earlier.quote(&earlier.columns[old].name);
            format!("{own}.{new} = {}.{old}", alias(route.earlier))
        };
        // The owner condition is in the join itself, so that another caller's row looks like a missing one.
        let conditions: Vec<String> = route
            .columns
            .iter()
            .map(equal)
            .chain(filter.owner_condition(collection, &own)?)
            .collect();
        let is_optional = join.optional == Some(true);
        let kind = if is_optional { "LEFT JOIN" } else { "JOIN" };
        self.in_sql += &format!(" {kind} {} AS {own} ON {}", collection.in_sql, conditions.join(" AND "));
        self.all.push(Source {
            name,
            place,
            collection,
            is_optional,
            is_parent: route.leads_to_parent,
            joined_to: Some(route.earlier),
            joined_by: route.columns.iter().map(|(own, _)| *own).collect(),
        });
        Ok(())
    }

    fn operand(&self, index: usize, column: &'a Column) -> Operand<'a> {
        let Source {
            collection,
            is_optional,
            ..
        } = self.all[index];
        let plain = Operand::new(collection, column);
        let sql = format!("{}.{}", alias(index), collection.quote(&column.name));
        Operand {
            sql,
            is_by_bytes: true,
            may_be_null: plain.may_be_null || is_optional,
            ..plain
        }
    }

    /// The column that `name` or `table.name` stands for, and which table it is of.
    pub fn find(&self, name: &str) -> Result<(usize, Operand<'a>)> {
        let within = |index: usize, name: &str| {
            self.all[index]
                .collection
                .column(name)
                .map(|column| (index, self.operand(index, column)))
        };
        let mut found: Vec<_> = (0..self.all.len())
            .filter_map(|index| within(index, name).ok())
            .collect();
        if found.len() == 1 || found.first().is_some_and(|(index, _)| *index == 0) {
            return Ok(found.swap_remove(0));
        } else if !found.is_empty() {
            let choices: Vec<String> = found
                .iter()
                .map(|(index, _)| format!("`{}.{name}`", self.all[*index].name))
                .collect();
            return Err(Error::invalid(format!("`{name}` could be {}", choices.join(" or "))));
        }
        let qualified = name
            .rmatch_indices('.')
            .find_map(|(dot, _)| Some((self.source_named(&name[..dot])?, &name[dot + 1..])));
        match (qualified, name.split_once('.')) {
            (Some((index, column)), _) => within(index, column),
            (None, Some((table, _))) => Err(Error::invalid(format!("`{table}` is not in `from` or `join`"))),
            (None, None) => within(0, name),
        }
    }

    /// Refuses to add up a column of `source` if a join to another table's children repeats its rows within a group.
    pub fn check_counted_once(
        &self,
        source: usize,
        column: &str,
        is_grouped_by: impl Fn(usize, &Column) -> bool,
    ) -> Result<()> {
        let way_here: Vec<usize> = std::iter::successors(Some(source), |index| self.all[*index].joined_to).collect();
        for (index, other) in self.all.iter().enumerate() {
            let mut key = other.collection.key_columns().peekable();
            let has_groups_of_one = key.peek().is_some() && key.all(|part| is_grouped_by(index, part));
            if !way_here.contains(&index) && !has_groups_of_one && other.has_siblings()? {
                let (table, child) = (&self.all[source].name, &other.name);
                return Err(Error::invalid(format!(
                    "each `{table}.{column}` would be counted once for every row of `{child}` that is joined to it; \
                     total it in a query that does not join `{child}`"
                )));
            }
        }
        Ok(())
    }

    /// The columns that tell one joined row from another.
    pub fn keys(&self) -> Vec<Operand<'a>> {
        let repeating = self.all.iter().enumerate().filter(|(_, source)| !source.is_parent);
        repeating
            .flat_map(|(index, source)| {
                source
                    .collection
                    .key_columns()
                    .map(move |column| self.operand(index, column))
            })
            .collect()
    }
}
