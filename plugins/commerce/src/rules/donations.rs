//! Payments that a processor has reported. No money moves here.

use toolyard_sdk::{Error, Result, data, sql};

use super::page::{Query, list};
use super::{DONATIONS, input, payload, seller, stores, within};
use crate::field::{Amount, Currency, Id, Moment, Note, Text, Time, words};

const COLUMNS: &str = "id, store_id, amount, currency, payment_ref, donor, message, status, created_at";

words!(Status { Received = "received", Refunded = "refunded" });

#[data]
pub struct Donation {
    id: String,
    store_id: String,
    /// In minor units of `currency`.
    amount: i64,
    currency: String,
    payment_ref: String,
    /// A stranger's text.
    donor: Option<String>,
    /// A stranger's text.
    message: Option<String>,
    status: Status,
    created_at: Moment,
}

payload!(OneDonation { donation: Donation });

input!(NewDonation {
    store_id: Id,
    /// In minor units.
    amount: Amount,
    currency: Currency,
    /// The processor's reference. Reporting it again records nothing new.
    payment_ref: Text<1, 254>,
    donor: Option<Text<0, 200>>,
    message: Option<Note>,
});

/// Records a donation even if donations are turned off, since the payment has happened.
pub fn record(new: NewDonation) -> Result<OneDonation> {
    let store = stores::owned(&new.store_id)?;
    let (created_at, id) = DONATIONS.next()?;
    sql::execute(
        "INSERT INTO donations (created_at, id, seller, store_id, amount, currency, payment_ref, donor, message, status)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, 'received') ON CONFLICT (seller, payment_ref) DO NOTHING",
        (created_at, id, seller()?, &store.id, &new.amount, &new.currency, &new.payment_ref, &new.donor, &new.message),
    )?;
    let donation: Donation = sql::one(
        &format!("SELECT {COLUMNS} FROM donations WHERE seller = $1 AND payment_ref = $2"),
        (seller()?, &new.payment_ref),
    )?;
    match (&donation.store_id, donation.amount, &donation.currency) == (&store.id, *new.amount, &*new.currency) {
        true => Ok(OneDonation { donation }),
        false => Err(Error::new(
            "CONFLICT",
            "that `payment_ref` is already recorded, with another store, amount or currency",
        )),
    }
}

input!(DonationStatus {
    donation_id: Id,
    status: Status
});

pub fn set_status(DonationStatus { donation_id, status }: DonationStatus) -> Result<OneDonation> {
    DONATIONS.update(&donation_id, &[("status", &status)])?;
    Ok(OneDonation {
        donation: DONATIONS.owned(COLUMNS, &donation_id)?,
    })
}

list!(DonationFilter { store_id: Option<Id>, status: Option<Status>, } => Donations { donations: Donation });

pub fn list(filter: DonationFilter) -> Result<Donations> {
    let mut query =
        Query::new(DONATIONS, COLUMNS, within(filter.store_id.as_ref(), None)?).and("status =", filter.status);
    if filter.status == Some(Status::Refunded) {
        query = query.and("seller =", Some(seller()?)).and_always("status = 'refunded'");
        query.index = Some("refunded_donations");
    }
    filter.page(query)
}

input!(SummaryFilter {
    store_id: Option<Id>,
    /// ISO time, inclusive.
    since: Option<Time>,
    /// Before this date or time.
    until: Option<Time>,
});

#[data]
pub struct Summary {
    /// How many donations there are, refunded ones aside.
    count: i64,
    /// One for each currency. They are never added together.
    totals: Vec<Total>,
}

#[data]
struct Total {
    currency: String,
    amount: i64,
    count: i64,
}

payload!(OneSummary { summary: Summary });

pub fn summarise(filter: SummaryFilter) -> Result<OneSummary> {
    let query = Query::new(
        DONATIONS,
        "currency, sum(amount) AS amount, count(*) AS count",
        within(filter.store_id.as_ref(), None)?,
    );
    let query = query
        .and("status =", Some(Status::Received))
        .and("created_at >=", filter.since)
        .and("created_at <", filter.until);
    let totals: Vec<Total> = query.all("GROUP BY currency ORDER BY currency")?;
    Ok(OneSummary {
        summary: Summary {
            count: totals.iter().map(|total| total.count).sum(),
            totals,
        },
    })
}
