//! What is missing or inconsistent in a store.

use toolyard_sdk::{Result, data};

use super::stores::{self, Status, Store, StoreId};
use super::{feedback, products};

#[data]
pub struct Review {
    valid: bool,
    /// What keeps the store from working as it is set up.
    problems: Vec<Finding>,
    /// What buyers would expect, and is not there.
    warnings: Vec<Finding>,
}

#[data]
struct Finding {
    code: String,
    message: String,
    /// The product that it concerns.
    #[serde(skip_serializing_if = "Option::is_none")]
    product_id: Option<String>,
}

fn findings<const N: usize>(product_id: Option<&String>, checks: [(bool, &str, &str); N]) -> Vec<Finding> {
    let found = checks.into_iter().filter(|(is_found, ..)| *is_found);
    found
        .map(|(_, code, message)| Finding {
            code: code.into(),
            message: message.into(),
            product_id: product_id.cloned(),
        })
        .collect()
}

pub fn review(StoreId { store_id }: StoreId) -> Result<Review> {
    let Store {
        status,
        donations,
        support_email,
        currency,
        ..
    } = stores::owned(&store_id)?;
    let products = products::on_sale(&store_id, 1000)?;
    let is_below_minimum = donations
        .minimum_amount
        .is_some_and(|minimum| donations.suggested_amounts.iter().any(|amount| *amount < minimum));
    let problems = findings(
        None,
        [
            (
                status == Status::Archived,
                "STORE_ARCHIVED",
                "the store is archived, so it has no public face",
            ),
            (
                products.is_empty() && !donations.enabled,
                "NOTHING_OFFERED",
                "the store has no product on sale, and takes no donations",
            ),
            (
                donations.enabled && donations.currency.is_none(),
                "NO_DONATION_CURRENCY",
                "donations are on, and have no `currency`",
            ),
            (
                donations.enabled && donations.payment_url.is_none(),
                "NO_PAYMENT_URL",
                "donations are on, and have no `payment_url` at which to pay",
            ),
            (
                donations.enabled && is_below_minimum,
                "SUGGESTION_BELOW_MINIMUM",
                "one of `suggested_amounts` is below `minimum_amount`",
            ),
            (
                feedback::unread(&store_id)? >= feedback::MAX_UNREAD,
                "FEEDBACK_FULL",
                "so much feedback is unread that no more is accepted",
            ),
        ],
    );
    let mut warnings = findings(
        None,
        [(
            support_email.is_none_or(|email| !email.contains('@')),
            "NO_SUPPORT_EMAIL",
            "the store has no `support_email`",
        )],
    );
    for product in &products {
        let has_other_currency = product
            .currency
            .as_ref()
            .zip(currency.as_ref())
            .is_some_and(|(own, stores)| own != stores);
        let has_twin = products
            .iter()
            .any(|other| other.id != product.id && other.name == product.name);
        warnings.extend(findings(
            Some(&product.id),
            [
                (product.price.is_none(), "NO_PRICE", "this product has no `price`"),
                (
                    has_other_currency,
                    "OTHER_CURRENCY",
                    "this product's `currency` is not the store's",
                ),
                (has_twin, "DUPLICATE_NAME", "another product has the same `name`"),
            ],
        ));
    }
    Ok(Review {
        valid: problems.is_empty(),
        problems,
        warnings,
    })
}
