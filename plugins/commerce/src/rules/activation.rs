//! Licences, as their holders use them. The key is the only credential.

use toolyard_sdk::{Result, data, sql};

use super::events::{self, Action};
use super::licenses::{self, DeviceId, License, Status};
use super::{input, usage};
use crate::field::{Id, Moment, Text, words};

type LicenseKey = Text<1, 200>;

words!(Code {
    Valid = "VALID",
    NotFound = "NOT_FOUND",
    Expired = "EXPIRED",
    Revoked = "REVOKED",
    NotActivated = "NOT_ACTIVATED",
    TooManyActivations = "TOO_MANY_ACTIVATIONS",
});

#[data]
pub struct Verdict {
    valid: bool,
    code: Code,
    /// Null if the key is not found.
    license: Option<Terms>,
    /// What `sealed_key` held, for a valid activation.
    #[serde(skip_serializing_if = "Option::is_none")]
    content_key: Option<String>,
}

/// What a licence's holder may know of it.
#[data]
struct Terms {
    id: String,
    product_id: String,
    max_activations: i64,
    activations: i64,
    expires_at: Option<Moment>,
}

struct Attempt<'a> {
    action: Action,
    product_id: Option<&'a String>,
    device_id: Option<&'a String>,
    license: Option<License>,
}

impl<'a> Attempt<'a> {
    fn new(action: Action, key: &str, product_id: Option<&'a String>, device_id: Option<&'a String>) -> Result<Self> {
        let license = licenses::with_key(key)?.filter(|license| product_id.is_none_or(|id| *id == license.product_id));
        Ok(Self {
            action,
            product_id,
            device_id,
            license,
        })
    }

    /// The licence, if it is in force.
    fn in_force(&mut self) -> Result<&mut License, Code> {
        match &mut self.license {
            None => Err(Code::NotFound),
            Some(License {
                status: Status::Revoked,
                ..
            }) => Err(Code::Revoked),
            Some(License {
                status: Status::Expired,
                ..
            }) => Err(Code::Expired),
            Some(license) => Ok(license),
        }
    }

    /// Counts the attempt, and answers it.
    fn conclude(self, code: Code) -> Result<Verdict> {
        if let Some(license) = &self.license {
            usage::count(license, self.action, code == Code::Valid)?;
        }
        if matches!(code, Code::NotFound | Code::Revoked | Code::TooManyActivations) {
            events::record(
                code,
                self.action,
                self.license.as_ref(),
                self.product_id,
                self.device_id,
            )?;
        }
        let terms = |License {
                         id,
                         product_id,
                         max_activations,
                         activations,
                         expires_at,
                         ..
                     }| Terms {
            id,
            product_id,
            max_activations,
            activations,
            expires_at,
        };
        Ok(Verdict {
            valid: code == Code::Valid,
            code,
            license: self.license.map(terms),
            content_key: None,
        })
    }
}

fn has_seat(license: &License, device_id: &str) -> Result<bool> {
    Ok(sql::first::<i64>(
        "SELECT 1 FROM activations WHERE license_id = $1 AND device_id = $2",
        (&license.id, device_id),
    )?
    .is_some())
}

input!(Validation {
    license_key: LicenseKey,
    /// Must be activated, if given.
    device_id: Option<DeviceId>,
    /// Required of the licence, if given.
    product_id: Option<Id>,
});

pub fn validate(input: Validation) -> Result<Verdict> {
    let mut attempt = Attempt::new(
        Action::Validate,
        &input.license_key,
        input.product_id.as_deref(),
        input.device_id.as_deref(),
    )?;
    let code = match (attempt.in_force(), &input.device_id) {
        (Err(code), _) => code,
        (Ok(license), Some(device_id)) if !has_seat(license, device_id)? => Code::NotActivated,
        _ => Code::Valid,
    };
    attempt.conclude(code)
}

input!(Activation {
    license_key: LicenseKey,
    /// Any stable name; a repeat takes no second seat.
    device_id: DeviceId,
    /// Required of the licence, if given.
    product_id: Option<Id>,
    /// A protected package's key, to unwrap.
    sealed_key: Option<Text<1, 200>>,
});

fn unseal(license: &License, sealed_key: &str) -> Result<Option<String>> {
    let private_key: Vec<u8> = sql::one("SELECT private_key FROM products WHERE id = $1", (&license.product_id,))?;
    Ok(private_key
        .try_into()
        .ok()
        .and_then(|private_key| sealing::unseal(sealed_key, private_key))
        .map(|key| sealing::encode(&key)))
}

fn take_seat(license: &mut License, device_id: &str) -> Result<Code> {
    if !has_seat(license, device_id)? {
        // The count and its limit are compared in one statement, so racing activations cannot pass it.
        let updated = sql::execute(
            "UPDATE licenses SET activations = activations + 1 WHERE id = $1 AND activations < max_activations",
            (&license.id,),
        )?;
        if updated == 0 {
            return Ok(Code::TooManyActivations);
        }
        sql::execute(
            "INSERT INTO activations VALUES ($1, $2, $3)",
            (&license.id, device_id, Moment::now().0),
        )?;
        license.activations += 1;
    }
    Ok(Code::Valid)
}

pub fn activate(input: Activation) -> Result<Verdict> {
    let mut attempt = Attempt::new(
        Action::Activate,
        &input.license_key,
        input.product_id.as_deref(),
        Some(&input.device_id),
    )?;
    let mut content_key = None;
    if let (Some(license), Some(sealed_key)) = (&attempt.license, &input.sealed_key) {
        content_key = unseal(license, sealed_key)?;
        // A key sealed to another product means that the licence is not for this package.
        if content_key.is_none() {
            attempt.license = None;
        }
    }
    let code = match attempt.in_force() {
        Ok(license) => take_seat(license, &input.device_id)?,
        Err(code) => code,
    };
    Ok(Verdict {
        content_key: content_key.filter(|_| code == Code::Valid),
        ..attempt.conclude(code)?
    })
}

input!(Release {
    license_key: LicenseKey,
    device_id: DeviceId
});

#[data]
pub struct Released {
    released: bool,
    code: Code,
}

pub fn release(Release { license_key, device_id }: Release) -> Result<Released> {
    let code = match licenses::with_key(&license_key)? {
        Some(license) if licenses::unseat(&license.id, &device_id)? => Code::Valid,
        Some(_) => Code::NotActivated,
        None => {
            events::record(Code::NotFound, Action::Release, None, None, Some(&device_id))?;
            Code::NotFound
        }
    };
    Ok(Released {
        released: code == Code::Valid,
        code,
    })
}
