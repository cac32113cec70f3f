//! Licences, as their seller sees them.

use sha2::{Digest, Sha256};
use toolyard_sdk::{Error, Result, data, sql};

use super::page::{Query, list};
use super::{LICENSES, input, payload, products, seller, stores, within};
use crate::field::{Id, Moment, Seats, Text, Time, words};

/// Crockford's base 32, which leaves out the letters that people mistake for digits.
const ALPHABET: &[u8; 32] = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";
const COLUMNS: &str = "id, store_id, product_id, key_hint, max_activations, activations, expires_at, revoked_at, customer, payment_ref, created_at";
const IS_PAID_BY: &str = "created_at IN (SELECT created_at FROM licenses WHERE payment_ref = ? UNION ALL
    SELECT created_at FROM earlier_payments JOIN licenses ON id = license_id WHERE earlier_payments.payment_ref = ?)";
const MAX_DEVICES_SHOWN: u32 = 1000;

pub type DeviceId = Text<1, 200>;
pub type Reference = Text<1, 254>;

words!(Status { Active = "active", Expired = "expired", Revoked = "revoked" });

#[data]
pub struct License {
    pub id: String,
    pub store_id: String,
    pub product_id: String,
    /// The key's last characters.
    key_hint: String,
    #[serde(skip_deserializing, default = "active")]
    pub status: Status,
    pub max_activations: i64,
    /// How many seats are taken.
    pub activations: i64,
    pub expires_at: Option<Moment>,
    revoked_at: Option<Moment>,
    customer: Option<String>,
    payment_ref: Option<String>,
    created_at: Moment,
}

fn active() -> Status {
    Status::Active
}

impl License {
    /// Works out the status, which is not stored, since time alone changes it.
    fn update_status(&mut self) {
        self.status = match self.expires_at {
            _ if self.revoked_at.is_some() => Status::Revoked,
            Some(Moment(end)) if end <= Moment::now().0 => Status::Expired,
            _ => Status::Active,
        };
    }
}

/// 125 random bits, in five groups.
fn new_key() -> String {
    let symbols = sealing::random::<25>().map(|byte| char::from(ALPHABET[usize::from(byte % 32)]));
    symbols.chunks(5).map(String::from_iter).collect::<Vec<_>>().join("-")
}

/// The hash is the same for a key in any case, with any spaces and dashes, and with O, I or L for a digit.
fn hash_key(typed: &str) -> Vec<u8> {
    let symbols = typed
        .to_uppercase()
        .replace(|character: char| !character.is_alphanumeric(), "")
        .replace('O', "0")
        .replace(['I', 'L'], "1");
    Sha256::digest(symbols).to_vec()
}

fn hint(key: &str) -> &str {
    &key[key.len() - 4..]
}

pub fn owned(id: &str) -> Result<License> {
    let mut license: License = LICENSES.owned(COLUMNS, id)?;
    license.update_status();
    Ok(license)
}

/// The licence with this key, whoever its seller is.
pub fn with_key(typed: &str) -> Result<Option<License>> {
    let mut license: Option<License> = sql::first(
        &format!("SELECT {COLUMNS} FROM licenses WHERE key_hash = $1"),
        (hash_key(typed),),
    )?;
    if let Some(license) = &mut license {
        license.update_status();
    }
    Ok(license)
}

payload!(OneLicense { license: License });
input!(LicenseId { license_id: Id });

#[data]
pub struct Issued {
    license: License,
    /// Shown once: only its hash is kept. A repeat under the same idempotency key lacks it.
    #[serde(skip_serializing_if = "Option::is_none")]
    license_key: Option<String>,
}

input!(NewLicense {
    product_id: Id,
    /// Devices; by default, the product's.
    max_activations: Option<Seats>,
    /// A date or time; by default, never.
    expires_at: Option<Time>,
    /// Such as an email address.
    customer: Option<Reference>,
    payment_ref: Option<Reference>,
});

pub fn issue(new: NewLicense) -> Result<Issued> {
    let product = products::owned(&new.product_id)?;
    if product.status == stores::Status::Archived {
        return Err(Error::new(
            "CONFLICT",
            "that product is archived, so it gets no new licences",
        ));
    }
    let (created_at, id) = LICENSES.next()?;
    let key = new_key();
    let seats = new.max_activations.as_deref().unwrap_or(&product.max_activations);
    sql::execute(
        "INSERT INTO licenses (created_at, id, seller, store_id, product_id, key_hash, key_hint, max_activations, expires_at, customer, payment_ref)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)",
        (created_at, &id, seller()?, &product.store_id, &product.id, hash_key(&key), hint(&key), seats, &new.expires_at, &new.customer, &new.payment_ref),
    )?;
    Ok(Issued {
        license: owned(&id)?,
        license_key: Some(key),
    })
}

pub fn reissue(LicenseId { license_id }: LicenseId) -> Result<Issued> {
    if owned(&license_id)?.status == Status::Revoked {
        return Err(Error::new("CONFLICT", "that licence is revoked; issue a new one"));
    }
    let key = new_key();
    LICENSES.update(&license_id, &[("key_hash", &hash_key(&key)), ("key_hint", &hint(&key))])?;
    Ok(Issued {
        license: owned(&license_id)?,
        license_key: Some(key),
    })
}

pub fn revoke(LicenseId { license_id }: LicenseId) -> Result<OneLicense> {
    LICENSES.update(
        &license_id,
        &[(
            "revoked_at",
            &owned(&license_id)?.revoked_at.unwrap_or_else(Moment::now).0,
        )],
    )?;
    Ok(OneLicense {
        license: owned(&license_id)?,
    })
}

#[data]
pub struct Detail {
    license: License,
    /// The newest 1000.
    devices: Vec<Device>,
}

#[data]
struct Device {
    device_id: String,
    activated_at: Moment,
}

pub fn get(LicenseId { license_id }: LicenseId) -> Result<Detail> {
    let devices =
        "SELECT device_id, activated_at FROM activations WHERE license_id = $1 ORDER BY activated_at DESC LIMIT $2";
    Ok(Detail {
        license: owned(&license_id)?,
        devices: sql::all(devices, (&license_id, MAX_DEVICES_SHOWN))?,
    })
}

/// Frees a device's seat, and says whether it had one.
pub fn unseat(license_id: &str, device_id: &str) -> Result<bool> {
    let freed = sql::execute(
        "DELETE FROM activations WHERE license_id = $1 AND device_id = $2",
        (license_id, device_id),
    )?;
    sql::execute(
        "UPDATE licenses SET activations = activations - $2 WHERE id = $1",
        (license_id, freed),
    )?;
    Ok(freed > 0)
}

input!(Seat {
    license_id: Id,
    device_id: DeviceId
});

pub fn free_seat(Seat { license_id, device_id }: Seat) -> Result<OneLicense> {
    match unseat(&owned(&license_id)?.id, &device_id)? {
        true => Ok(OneLicense {
            license: owned(&license_id)?,
        }),
        false => Err(Error::not_found(
            "no device with that `device_id` has a seat on this licence",
        )),
    }
}

list!(LicenseFilter {
    store_id: Option<Id>,
    product_id: Option<Id>,
    status: Option<Status>,
    customer: Option<Reference>,
    payment_ref: Option<Reference>,
} => Licenses { licenses: License });

pub fn list(filter: LicenseFilter) -> Result<Licenses> {
    let scope = within(filter.store_id.as_ref(), filter.product_id.as_ref())?;
    let now = Some(Moment::now().0);
    let by_scope = match scope.0 {
        "product_id" => "licenses_by_product",
        "store_id" => "licenses_by_store",
        _ => "licenses_by_seller",
    };
    let query = Query::new(LICENSES, COLUMNS, scope).and("seller =", Some(seller()?));
    let query = query
        .and("customer =", filter.customer.as_ref())
        .and_with(IS_PAID_BY, filter.payment_ref.as_ref());
    let (mut query, index) = match filter.status {
        Some(Status::Revoked) => (query.and_always("revoked_at IS NOT NULL"), "revoked_licenses"),
        Some(Status::Expired) => (
            query.and_always("revoked_at IS NULL").and("expires_at <=", now),
            "expiring_licenses",
        ),
        Some(Status::Active) => (
            query
                .and_always("revoked_at IS NULL")
                .and(&format!("coalesce(expires_at, {}) >", i64::MAX), now),
            by_scope,
        ),
        None => (query, by_scope),
    };
    query.index = Some(if filter.payment_ref.is_some() {
        "licenses_by_seller"
    } else if filter.customer.is_some() {
        "licenses_by_customer"
    } else {
        index
    });
    let mut page = filter.page(query)?;
    for license in &mut page.licenses {
        license.update_status();
    }
    Ok(page)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_forgives_how_it_is_typed_and_nothing_else() {
        assert_eq!(hash_key("0A1B2-C3D41"), hash_key(" oalb2 \u{2013} c3d4I\n"));
        assert_ne!(hash_key("0A1B2-C3D41"), hash_key("0A1B2-C3D42"));
    }
}
