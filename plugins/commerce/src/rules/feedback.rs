use toolyard_sdk::{Error, Result, data, sql};

use super::page::{Query, list};
use super::stores::{self, MAX_FEEDBACK_CHARACTERS};
use super::{FEEDBACK, PRODUCTS, input, payload, within};
use crate::field::{Id, Moment, Number, Text, words};

const COLUMNS: &str = "id, store_id, product_id, message, rating, email, status, created_at";
/// Anyone can send feedback, so without this anyone could fill the disk.
pub const MAX_UNREAD: i64 = 10_000;

words!(Status { New = "new", Read = "read", Archived = "archived" });

#[data]
pub struct Feedback {
    id: String,
    store_id: String,
    product_id: Option<String>,
    /// A stranger's text.
    message: String,
    rating: Option<i64>,
    /// A stranger's text.
    email: Option<String>,
    status: Status,
    created_at: Moment,
}

payload!(OneFeedback { feedback: Feedback });

input!(NewFeedback {
    store_id: Id,
    message: Text<1, { MAX_FEEDBACK_CHARACTERS as usize }>,
    rating: Option<Number<1, 5>>,
    email: Option<Text<0, 254>>,
    product_id: Option<Id>,
});

pub fn unread(store_id: &str) -> Result<i64> {
    let mut query = Query::new(FEEDBACK, "count(*)", ("store_id", store_id.into())).and_always("status = 'new'");
    query.index = Some("feedback_by_status");
    Ok(query.all::<i64>("")?.into_iter().sum())
}

pub fn send(new: NewFeedback) -> Result<OneFeedback> {
    let (store, seller) = stores::open(&new.store_id)?;
    if !store.feedback.enabled || unread(&store.id)? >= MAX_UNREAD {
        return Err(Error::new("CONFLICT", "this store is not taking feedback now"));
    }
    if new.message.chars().count() as i64 > store.feedback.max_length {
        return Err(Error::new(
            "CONFLICT",
            format!(
                "`message` is longer than this store's limit of {} characters",
                store.feedback.max_length
            ),
        ));
    }
    if let Some(product_id) = &new.product_id {
        sql::first::<i64>(
            "SELECT 1 FROM products WHERE id = $1 AND store_id = $2",
            (product_id, &store.id),
        )?
        .ok_or_else(|| PRODUCTS.not_found())?;
    }
    let (created_at, id) = FEEDBACK.next()?;
    let insert = "INSERT INTO feedback (created_at, id, seller, store_id, product_id, message, rating, email, status) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, 'new')";
    Ok(OneFeedback {
        feedback: sql::one(
            &format!("{insert} RETURNING {COLUMNS}"),
            (
                created_at,
                id,
                seller,
                store.id,
                new.product_id,
                new.message,
                new.rating,
                new.email,
            ),
        )?,
    })
}

input!(FeedbackStatus {
    feedback_id: Id,
    status: Status
});

pub fn set_status(FeedbackStatus { feedback_id, status }: FeedbackStatus) -> Result<OneFeedback> {
    FEEDBACK.update(&feedback_id, &[("status", &status)])?;
    Ok(OneFeedback {
        feedback: FEEDBACK.owned(COLUMNS, &feedback_id)?,
    })
}

list!(FeedbackFilter { store_id: Option<Id>, product_id: Option<Id>, status: Option<Status>, } => FeedbackPage { feedback: Feedback });

pub fn list(filter: FeedbackFilter) -> Result<FeedbackPage> {
    filter.page(
        Query::new(
            FEEDBACK,
            COLUMNS,
            within(filter.store_id.as_ref(), filter.product_id.as_ref())?,
        )
        .and("status =", filter.status),
    )
}
