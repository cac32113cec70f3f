use toolyard_sdk::{Result, data, json, sql};

use super::page::{Query, list};
use super::{STORES, input, payload, seller, within};
use crate::field::{Amount, Currency, Id, Moment, Name, Note, Number, Text, WebLink, words};

const COLUMNS: &str = "id, name, description, url, support_email, currency, status, donations, feedback, created_at";
pub const MAX_FEEDBACK_CHARACTERS: i64 = 5000;

words!(Status { Active = "active", Archived = "archived" });

#[data]
pub struct Store {
    pub id: String,
    pub name: String,
    pub description: Option<String>,
    pub url: Option<String>,
    pub support_email: Option<String>,
    pub currency: Option<String>,
    pub status: Status,
    pub donations: DonationSettings,
    pub feedback: FeedbackSettings,
    created_at: Moment,
}

#[data]
#[derive(Default)]
pub struct DonationSettings {
    pub enabled: bool,
    pub currency: Option<String>,
    pub suggested_amounts: Vec<i64>,
    pub minimum_amount: Option<i64>,
    pub payment_url: Option<String>,
    pub message: Option<String>,
}

#[data]
pub struct FeedbackSettings {
    pub enabled: bool,
    pub max_length: i64,
    pub prompt: Option<String>,
}

payload!(OneStore { store: Store });
input!(StoreId { pub store_id: Id });

pub fn owned(id: &str) -> Result<Store> {
    STORES.owned(COLUMNS, id)
}

/// A store as strangers find it, with its seller.
pub fn open(id: &str) -> Result<(Store, String)> {
    let seller = sql::first("SELECT seller FROM stores WHERE id = $1 AND status = 'active'", (id,))?
        .ok_or_else(|| STORES.not_found())?;
    Ok((
        sql::one(&format!("SELECT {COLUMNS} FROM stores WHERE id = $1"), (id,))?,
        seller,
    ))
}

pub fn get(StoreId { store_id }: StoreId) -> Result<OneStore> {
    Ok(OneStore {
        store: owned(&store_id)?,
    })
}

input!(NewStore {
    name: Name,
    description: Option<Note>,
    /// Its https:// site.
    url: Option<WebLink>,
    support_email: Option<Text<0, 254>>,
    /// Its default ISO 4217 code.
    currency: Option<Currency>,
});

pub fn create(new: NewStore) -> Result<OneStore> {
    let (created_at, id) = STORES.next()?;
    let donations = DonationSettings::default();
    let feedback = FeedbackSettings {
        enabled: false,
        max_length: 2000,
        prompt: None,
    };
    sql::execute(
        "INSERT INTO stores (created_at, id, seller, name, description, url, support_email, currency, status, donations, feedback)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, 'active', $9, $10)",
        (created_at, &id, seller()?, new.name, new.description, new.url, new.support_email, new.currency, json!(donations), json!(feedback)),
    )?;
    Ok(OneStore { store: owned(&id)? })
}

input!(StoreChanges {
    store_id: Id,
    name: Option<Name>,
    description: Option<Note>,
    url: Option<WebLink>,
    support_email: Option<Text<0, 254>>,
    currency: Option<Currency>,
    /// Archiving hides it; its licences go on working.
    status: Option<Status>,
});

pub fn update(changes: StoreChanges) -> Result<OneStore> {
    let StoreChanges {
        store_id,
        name,
        description,
        url,
        support_email,
        currency,
        status,
    } = changes;
    STORES.update(
        &store_id,
        &[
            ("name", &name),
            ("description", &description),
            ("url", &url),
            ("support_email", &support_email),
            ("currency", &currency),
            ("status", &status),
        ],
    )?;
    let mut donations = owned(&store_id)?.donations;
    donations.currency = donations
        .currency
        .or(currency.as_deref().cloned().filter(|_| donations.enabled));
    STORES.update(&store_id, &[("donations", &json!(donations))])?;
    get(StoreId { store_id })
}

list!(StoreFilter { status: Option<Status>, } => Stores { stores: Store });

pub fn list(filter: StoreFilter) -> Result<Stores> {
    filter.page(Query::new(STORES, COLUMNS, within(None, None)?).and("status =", filter.status))
}

input!(DonationChanges {
    store_id: Id,
    /// True at first.
    enabled: Option<bool>,
    /// By default, the store's.
    currency: Option<Currency>,
    /// In minor units.
    #[schemars(length(max = 20))]
    suggested_amounts: Option<Vec<Amount>>,
    /// In minor units.
    minimum_amount: Option<Amount>,
    /// The https:// page where donors pay.
    payment_url: Option<WebLink>,
    /// Shown to donors.
    message: Option<Note>,
});

/// Configuring something turns it on, unless the seller has turned it off.
fn is_now_enabled(store_id: &str, feature: &str, given: Option<bool>) -> Result<bool> {
    STORES.update(
        store_id,
        &[(&format!("{feature}_turned_off"), &given.map(|enabled| !enabled))],
    )?;
    STORES.owned(&format!("NOT {feature}_turned_off"), store_id)
}

fn replace<T: Clone>(setting: &mut Option<T>, given: Option<&T>) {
    if let Some(given) = given {
        *setting = Some(given.clone());
    }
}

pub fn configure_donations(changes: DonationChanges) -> Result<OneStore> {
    if changes
        .suggested_amounts
        .as_ref()
        .is_some_and(|amounts| amounts.len() > 20)
    {
        return Err(toolyard_sdk::Error::invalid(
            "`suggested_amounts` holds 20 amounts at most",
        ));
    }
    let Store {
        donations: mut settings,
        currency,
        ..
    } = owned(&changes.store_id)?;
    settings.enabled = is_now_enabled(&changes.store_id, "donations", changes.enabled)?;
    settings.currency = changes.currency.as_deref().cloned().or(settings.currency).or(currency);
    if let Some(amounts) = &changes.suggested_amounts {
        settings.suggested_amounts = amounts.iter().map(|amount| **amount).collect();
    }
    replace(&mut settings.minimum_amount, changes.minimum_amount.as_deref());
    replace(&mut settings.payment_url, changes.payment_url.as_deref());
    replace(&mut settings.message, changes.message.as_deref());
    STORES.update(&changes.store_id, &[("donations", &json!(settings))])?;
    get(StoreId {
        store_id: changes.store_id,
    })
}

input!(FeedbackChanges {
    store_id: Id,
    /// True at first.
    enabled: Option<bool>,
    /// Of a message; 2000 at first.
    max_length: Option<Number<1, MAX_FEEDBACK_CHARACTERS>>,
    /// Shown above the form.
    prompt: Option<Note>,
});

pub fn configure_feedback(changes: FeedbackChanges) -> Result<OneStore> {
    let mut settings = owned(&changes.store_id)?.feedback;
    settings.enabled = is_now_enabled(&changes.store_id, "feedback", changes.enabled)?;
    settings.max_length = changes.max_length.as_deref().copied().unwrap_or(settings.max_length);
    replace(&mut settings.prompt, changes.prompt.as_deref());
    STORES.update(&changes.store_id, &[("feedback", &json!(settings))])?;
    get(StoreId {
        store_id: changes.store_id,
    })
}

#[data]
pub struct PublicFace {
    store: Store,
    /// The newest 200 that are on sale.
    products: Vec<super::products::Product>,
}

pub fn public_face(StoreId { store_id }: StoreId) -> Result<PublicFace> {
    let (mut store, _) = open(&store_id)?;
    // The settings of a feature that is turned off are not public.
    if !store.donations.enabled {
        store.donations = DonationSettings::default();
    }
    if !store.feedback.enabled {
        store.feedback.prompt = None;
    }
    Ok(PublicFace {
        products: super::products::on_sale(&store_id, 200)?,
        store,
    })
}
