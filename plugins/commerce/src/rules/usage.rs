//! Validations and activations, counted by product and day.

use toolyard_sdk::{Result, data, sql};

use super::events::Action;
use super::licenses::License;
use super::page::Query;
use super::{Table, input, payload, seller, within};
use crate::field::{Id, Moment, Time};

const DAY: i64 = 86_400_000_000;
const MAX_DAYS_SHOWN: usize = 366;

pub fn count(license: &License, action: Action, is_valid: bool) -> Result<()> {
    let [validations, activations, refused] =
        [action == Action::Validate, action == Action::Activate, !is_valid].map(i64::from);
    sql::execute(
        "INSERT INTO usage SELECT seller, $2, store_id, id, $3, $4, $5 FROM products WHERE id = $1
         ON CONFLICT (seller, day, product_id) DO UPDATE
         SET validations = usage.validations + $3, activations = usage.activations + $4, refused = usage.refused + $5",
        (
            &license.product_id,
            Moment::now().0 / DAY * DAY,
            validations,
            activations,
            refused,
        ),
    )
    .map(drop)
}

input!(Period {
    store_id: Option<Id>,
    product_id: Option<Id>,
    /// From this day, in UTC.
    since: Option<Time>,
    /// Days that start before this.
    until: Option<Time>,
});

#[data]
pub struct Usage {
    validations: i64,
    activations: i64,
    /// How many of those were not valid.
    refused: i64,
    /// The newest 366 that had any.
    days: Vec<Day>,
}

#[data]
struct Day {
    day: Moment,
    validations: i64,
    activations: i64,
    refused: i64,
}

payload!(OneUsage { usage: Usage });

pub fn get(period: Period) -> Result<OneUsage> {
    let columns = "day, sum(validations) AS validations, sum(activations) AS activations, sum(refused) AS refused";
    let query = Query::new(
        Table("usage", "usage"),
        columns,
        within(period.store_id.as_ref(), period.product_id.as_ref())?,
    )
    .and("seller =", Some(seller()?));
    let mut days: Vec<Day> = query
        .and("day >", period.since.map(|since| *since - DAY))
        .and("day <", period.until)
        .all("GROUP BY day ORDER BY day DESC")?;
    let total = |count: fn(&Day) -> i64| days.iter().map(count).sum();
    let validations = total(|day| day.validations);
    let activations = total(|day| day.activations);
    let refused = total(|day| day.refused);
    days.truncate(MAX_DAYS_SHOWN);
    Ok(OneUsage {
        usage: Usage {
            validations,
            activations,
            refused,
            days,
        },
    })
}
