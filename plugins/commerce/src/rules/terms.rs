//! Changing the terms of a licence that has been issued.

use toolyard_sdk::{Error, Result, sql};

use super::licenses::{self, OneLicense, Reference, Status};
use super::{LICENSES, input};
use crate::field::{Id, Seats, Time};

input!(Changes {
    license_id: Id,
    /// Required of the licence, if given.
    product_id: Option<Id>,
    /// How many devices it covers in all.
    max_activations: Option<Seats>,
    /// A date or time.
    expires_at: Option<Time>,
    never_expires: Option<bool>,
    /// Such as an email address.
    customer: Option<Reference>,
    payment_ref: Option<Reference>,
});

/// A renewal may only add. Taking terms away comes close to revoking, for which an agent needs approval.
pub fn renew(changes: Changes) -> Result<OneLicense> {
    let license = licenses::owned(&changes.license_id)?;
    let ends_sooner = |end: &i64| license.expires_at.is_none_or(|before| *end < before.0);
    let refuse = |less: &str| {
        let remedy = "a renewal only adds, and PATCH /licenses/{id} can take away";
        Err(Error::new(
            "CONFLICT",
            format!("that would make the licence {less}; {remedy}"),
        ))
    };
    if changes.expires_at.as_deref().is_some_and(ends_sooner) {
        refuse("expire sooner")
    } else if changes
        .max_activations
        .as_deref()
        .is_some_and(|seats| *seats < license.max_activations)
    {
        refuse("cover fewer devices")
    } else {
        if changes.payment_ref.is_some() {
            // A refund of an earlier payment must still find the licence.
            sql::execute(
                "INSERT INTO earlier_payments SELECT payment_ref, id FROM licenses WHERE id = $1 AND payment_ref IS NOT NULL
                 ON CONFLICT DO NOTHING",
                (&license.id,),
            )?;
        }
        update(changes)
    }
}

pub fn update(changes: Changes) -> Result<OneLicense> {
    let Changes {
        license_id,
        product_id,
        max_activations,
        expires_at,
        never_expires,
        customer,
        payment_ref,
    } = changes;
    let license = licenses::owned(&license_id)?;
    let never_expires = never_expires == Some(true);
    let conflict = |why: String| Err(Error::new("CONFLICT", why));
    if product_id.is_some_and(|id| *id != license.product_id) {
        return Err(LICENSES.not_found());
    } else if license.status == Status::Revoked {
        return conflict("that licence is revoked; issue a new one".into());
    } else if never_expires && expires_at.is_some() {
        return conflict("give `expires_at` or `never_expires`, and not both".into());
    } else if max_activations
        .as_deref()
        .is_some_and(|seats| *seats < license.activations)
    {
        return conflict(format!(
            "{} devices hold seats of that licence; free some first",
            license.activations
        ));
    }
    LICENSES.update(
        &license_id,
        &[
            ("max_activations", &max_activations),
            ("expires_at", &expires_at),
            ("customer", &customer),
            ("payment_ref", &payment_ref),
        ],
    )?;
    if never_expires {
        sql::execute("UPDATE licenses SET expires_at = NULL WHERE id = $1", (&license.id,))?;
    }
    Ok(OneLicense {
        license: licenses::owned(&license_id)?,
    })
}
