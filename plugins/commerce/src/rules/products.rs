use toolyard_sdk::{Result, data, sql};

use super::page::{Query, list};
use super::stores::{self, Status};
use super::{PRODUCTS, input, payload, seller, within};
use crate::field::{Currency, Id, Moment, Name, Note, Number, Seats};

/// These columns leave out `private_key`, which never leaves the plugin.
const COLUMNS: &str =
    "id, store_id, name, description, price, currency, max_activations, status, public_key, created_at";
const DEFAULT_SEATS: i64 = 3;

type Price = Number<0, 100_000_000_000>;

#[data]
pub struct Product {
    pub id: String,
    pub store_id: String,
    pub name: String,
    description: Option<String>,
    /// In minor units of `currency`.
    pub price: Option<i64>,
    pub currency: Option<String>,
    /// The seats of a new licence, by default.
    pub max_activations: i64,
    pub status: Status,
    /// What protect seals this product's code to.
    public_key: String,
    created_at: Moment,
}

payload!(OneProduct { product: Product });
input!(ProductId { product_id: Id });

pub fn owned(id: &str) -> Result<Product> {
    PRODUCTS.owned(COLUMNS, id)
}

pub fn on_sale(store_id: &str, most: usize) -> Result<Vec<Product>> {
    Query::new(PRODUCTS, COLUMNS, ("store_id", store_id.into()))
        .and("status =", Some(Status::Active))
        .all(&format!("ORDER BY created_at DESC LIMIT {most}"))
}

pub fn get(ProductId { product_id }: ProductId) -> Result<OneProduct> {
    Ok(OneProduct {
        product: owned(&product_id)?,
    })
}

input!(NewProduct {
    store_id: Id,
    name: Name,
    description: Option<Note>,
    /// In minor units.
    price: Option<Price>,
    /// By default, the store's.
    currency: Option<Currency>,
    /// Devices for each licence; 3 by default.
    max_activations: Option<Seats>,
});

/// Returns the product, or refuses it if it has a price and no currency.
fn priced(id: &str) -> Result<OneProduct> {
    match owned(id)? {
        Product {
            price: Some(_),
            currency: None,
            ..
        } => Err(toolyard_sdk::Error::new(
            "CONFLICT",
            "a `price` needs a `currency`, and the store has none to lend",
        )),
        product => Ok(OneProduct { product }),
    }
}

pub fn create(new: NewProduct) -> Result<OneProduct> {
    let store = stores::owned(&new.store_id)?;
    let (created_at, id) = PRODUCTS.next()?;
    let private_key = sealing::random();
    let currency = new.currency.as_deref().or(store.currency.as_ref());
    let seats = new.max_activations.as_deref().unwrap_or(&DEFAULT_SEATS);
    sql::execute(
        "INSERT INTO products (created_at, id, seller, store_id, name, description, price, currency, max_activations, status, public_key, private_key)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, 'active', $10, $11)",
        (created_at, &id, seller()?, &store.id, &new.name, &new.description, &new.price, currency, seats, sealing::public_key(private_key), &private_key[..]),
    )?;
    priced(&id)
}

input!(ProductChanges {
    product_id: Id,
    name: Option<Name>,
    description: Option<Note>,
    price: Option<Price>,
    currency: Option<Currency>,
    max_activations: Option<Seats>,
    /// An archived product gets no new licences. Those issued go on working.
    status: Option<Status>,
});

pub fn update(changes: ProductChanges) -> Result<OneProduct> {
    let ProductChanges {
        product_id,
        name,
        description,
        price,
        currency,
        max_activations: seats,
        status,
    } = changes;
    PRODUCTS.update(
        &product_id,
        &[
            ("name", &name),
            ("description", &description),
            ("price", &price),
            ("currency", &currency),
            ("max_activations", &seats),
            ("status", &status),
        ],
    )?;
    priced(&product_id)
}

list!(ProductFilter { store_id: Option<Id>, status: Option<Status>, } => Products { products: Product });

pub fn list(filter: ProductFilter) -> Result<Products> {
    filter.page(Query::new(PRODUCTS, COLUMNS, within(filter.store_id.as_ref(), None)?).and("status =", filter.status))
}
