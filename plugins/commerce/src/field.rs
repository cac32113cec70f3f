//! Values that are checked as they are read, by the same bounds that their schemas state.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::ops::Deref;

use toolyard_sdk::schemars::{JsonSchema, Schema, SchemaGenerator};
use toolyard_sdk::serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use toolyard_sdk::sql::{self, ToValue};
use toolyard_sdk::{Value, json};

/// What a kind of value must be.
pub trait Rule {
    type Held: ToValue + Serialize;
    fn schema() -> Value;
    fn expected() -> String;
    fn read(given: Value) -> Option<Self::Held>;
}

/// A value that has passed `R`.
pub struct Checked<R: Rule>(R::Held, PhantomData<R>);

impl<R: Rule> Deref for Checked<R> {
    type Target = R::Held;

    fn deref(&self) -> &R::Held {
        &self.0
    }
}

impl<'de, R: Rule> Deserialize<'de> for Checked<R> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let held = R::read(Value::deserialize(deserializer)?);
        held.map(|held| Self(held, PhantomData))
            .ok_or_else(|| de::Error::custom(format_args!("must be {}", R::expected())))
    }
}

impl<R: Rule> Serialize for Checked<R> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl<R: Rule> JsonSchema for Checked<R> {
    fn schema_name() -> Cow<'static, str> {
        R::expected().into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        R::schema().try_into().unwrap_or_default()
    }
}

impl<R: Rule> ToValue for Checked<R> {
    fn to_value(&self) -> sql::Value {
        self.0.to_value()
    }
}

pub type Text<const MIN: usize, const MAX: usize> = Checked<Length<MIN, MAX>>;
pub type Number<const MIN: i64, const MAX: i64> = Checked<Range<MIN, MAX>>;
pub type Id = Text<1, 64>;
pub type Name = Text<1, 200>;
pub type Note = Text<0, 2000>;
/// In the currency's minor unit. The bound keeps sums within what JavaScript holds exactly.
pub type Amount = Number<1, 100_000_000_000>;
pub type Seats = Number<1, 1_000_000>;
pub type Currency = Checked<Iso4217>;
pub type WebLink = Checked<Https>;
/// Microseconds since 1970.
pub type Time = Checked<Instant>;
pub type Cursor = Checked<Digits>;

pub struct Length<const MIN: usize, const MAX: usize>;

impl<const MIN: usize, const MAX: usize> Rule for Length<MIN, MAX> {
    type Held = String;

    fn schema() -> Value {
        json!({ "type": "string", "minLength": MIN, "maxLength": MAX })
    }

    fn expected() -> String {
        format!("a string of {MIN} to {MAX} characters")
    }

    fn read(given: Value) -> Option<String> {
        given
            .as_str()
            .filter(|text| (MIN..=MAX).contains(&text.chars().count()))
            .map(Into::into)
    }
}

pub struct Range<const MIN: i64, const MAX: i64>;

impl<const MIN: i64, const MAX: i64> Rule for Range<MIN, MAX> {
    type Held = i64;

    fn schema() -> Value {
        json!({ "type": "integer", "minimum": MIN, "maximum": MAX })
    }

    fn expected() -> String {
        format!("a whole number from {MIN} to {MAX}")
    }

    fn read(given: Value) -> Option<i64> {
        given
            .as_f64()
            .filter(|number| number.fract() == 0.0)
            .map(|number| number as i64)
            .filter(|number| (MIN..=MAX).contains(number))
    }
}

pub struct Iso4217;

/// The codes of currencies, with those replaced lately enough to be in a seller's records.
const CURRENCIES: &str = "AED AFN ALL AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BRL BSD BTN BWP BYN BZD CAD CDF CHF CLP CNY COP \
    CRC CUP CVE CZK DJF DKK DOP DZD EGP ERN ETB EUR FJD FKP GBP GEL GHS GIP GMD GNF GTQ GYD HKD HNL HTG HUF IDR ILS INR IQD IRR ISK JMD JOD JPY KES \
    KGS KHR KMF KPW KRW KWD KYD KZT LAK LBP LKR LRD LSL LYD MAD MDL MGA MKD MMK MNT MOP MRU MUR MVR MWK MXN MYR MZN NAD NGN NIO NOK NPR NZD OMR PAB \
    PEN PGK PHP PKR PLN PYG QAR RON RSD RUB RWF SAR SBD SCR SDG SEK SGD SHP SLE SOS SRD SSP STN SVC SYP SZL THB TJS TMT TND TOP TRY TTD TWD TZS UAH \
    UGX USD UYU UZS VED VES VND VUV WST XAF XCD XCG XOF XPF YER ZAR ZMW ZWG";

impl Rule for Iso4217 {
    type Held = String;

    /// The codes are accepted in lower case too, as payment processors write them.
    fn schema() -> Value {
        json!({ "type": "string", "pattern": "^[A-Za-z]{3}$", "enum": CURRENCIES.split(' ').flat_map(|code| [code.into(), code.to_lowercase()]).collect::<Vec<String>>() })
    }

    fn expected() -> String {
        "an ISO 4217 currency code, such as USD".into()
    }

    fn read(given: Value) -> Option<String> {
        CURRENCIES
            .split(' ')
            .find(|code| given == *code || given == code.to_lowercase())
            .map(Into::into)
    }
}

pub struct Https;

impl Rule for Https {
    type Held = String;

    fn schema() -> Value {
        json!({ "type": "string", "pattern": "^https://[!-~]+$", "maxLength": 2000 })
    }

    fn expected() -> String {
        "an https:// URL".into()
    }

    fn read(given: Value) -> Option<String> {
        let is_a_link = |text: &&str| {
            text.strip_prefix("https://")
                .is_some_and(|rest| !rest.is_empty() && rest.bytes().all(|byte| byte.is_ascii_graphic()))
        };
        given
            .as_str()
            .filter(is_a_link)
            .filter(|text| text.len() <= 2000)
            .map(Into::into)
    }
}

pub struct Instant;

impl Rule for Instant {
    type Held = i64;

    fn schema() -> Value {
        json!({ "type": "string", "anyOf": [{ "format": "date-time" }, { "format": "date" }] })
    }

    fn expected() -> String {
        "a date such as 2027-01-31, or a time with its offset such as 2027-01-31T09:00:00Z".into()
    }

    fn read(given: Value) -> Option<i64> {
        let text = given.as_str().filter(|text| text.get(4..5) == Some("-"))?;
        let pieces = jiff::fmt::temporal::Pieces::parse(text).ok()?;
        // A time with no offset would be a guess. A date alone starts at midnight in UTC.
        let offset = pieces
            .time()
            .map_or(Some(jiff::tz::Offset::UTC), |_| pieces.to_numeric_offset())?;
        let time = offset.to_timestamp(pieces.date().to_datetime(pieces.time().unwrap_or_default()));
        Some(time.map_or(jiff::Timestamp::MAX.as_second() * 1_000_000, |time| {
            time.as_microsecond()
        }))
    }
}

pub struct Digits;

impl Rule for Digits {
    type Held = i64;

    fn schema() -> Value {
        json!({ "type": "string", "pattern": "^[0-9]{1,18}$" })
    }

    fn expected() -> String {
        "the `next_cursor` of an earlier page".into()
    }

    fn read(given: Value) -> Option<i64> {
        given
            .as_str()
            .filter(|text| text.len() <= 18 && text.bytes().all(|byte| byte.is_ascii_digit()))?
            .parse()
            .ok()
    }
}

/// A stored time: microseconds in the database, and RFC 3339 in JSON.
#[derive(Clone, Copy, Deserialize)]
#[serde(crate = "toolyard_sdk::serde")]
pub struct Moment(pub i64);

impl Moment {
    pub fn now() -> Self {
        Self(jiff::Timestamp::now().as_microsecond())
    }
}

impl Serialize for Moment {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // Year 0 is the first that RFC 3339 can write.
        let earliest = -62_167_219_200_000_000;
        serializer.collect_str(&jiff::Timestamp::from_microsecond(self.0.max(earliest)).unwrap_or(jiff::Timestamp::MAX))
    }
}

impl JsonSchema for Moment {
    fn schema_name() -> Cow<'static, str> {
        "Moment".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json!({ "type": "string", "format": "date-time" })
            .try_into()
            .unwrap_or_default()
    }
}

/// Declares a set of words, such as the statuses of a licence.
macro_rules! words {
    ($name:ident { $($variant:ident = $word:literal),* $(,)? }) => {
        #[toolyard_sdk::data]
        #[derive(Clone, Copy, PartialEq)]
        #[serde(try_from = "String")]
        #[schemars(!try_from)]
        pub enum $name {
            $(#[serde(rename = $word)] $variant),*
        }

        impl TryFrom<String> for $name {
            type Error = &'static str;

            fn try_from(text: String) -> Result<Self, &'static str> {
                match &*text {
                    $($word => Ok(Self::$variant),)*
                    _ => Err(concat!("must be one of:", $(" ", $word),*)),
                }
            }
        }

        impl toolyard_sdk::sql::ToValue for $name {
            fn to_value(&self) -> toolyard_sdk::sql::Value {
                match self {
                    $(Self::$variant => $word.to_value()),*
                }
            }
        }
    };
}
pub(crate) use words;
