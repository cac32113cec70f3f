//! WIT values as JSON, with no loss either way.

use serde_json::{Map, Value, json};
use wasmtime::component::{Type, Val};

/// A type can name another twice, and so double in size at each level.
pub(super) const MAX_PARTS: usize = 10_000;
/// JavaScript rounds integers past this, so they are written as strings.
const MAX_SAFE_INTEGER: u128 = (1 << 53) - 1;

/// A WIT type that JSON can stand for.
#[derive(Debug)]
pub(super) enum Shape {
    Bool,
    /// Whether it is signed, and its bits.
    Integer(bool, u32),
    Float32,
    Float64,
    Char,
    String,
    List(Box<Self>),
    Record(Vec<(String, Self)>),
    Tuple(Vec<Self>),
    Variant(Vec<(String, Option<Self>)>),
    Enum(Vec<String>),
    Flags(Vec<String>),
    Option(Box<Self>),
    Result(Option<Box<Self>>, Option<Box<Self>>),
}

fn range(is_signed: bool, bits: u32) -> (i128, i128) {
    if is_signed {
        (-(1 << (bits - 1)), (1 << (bits - 1)) - 1)
    } else {
        (0, (1 << bits) - 1)
    }
}

fn object(properties: Value, required: Vec<&str>) -> Value {
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": { "not": {} } })
}

impl Shape {
    pub fn of(kind: &Type, budget: &mut usize) -> Result<Self, &'static str> {
        *budget = budget.checked_sub(1).ok_or("its types are too large")?;
        let mut of = |kind: Type| Self::of(&kind, budget);
        Ok(match kind {
            Type::Bool => Self::Bool,
            Type::S8 => Self::Integer(true, 8),
            Type::U8 => Self::Integer(false, 8),
            Type::S16 => Self::Integer(true, 16),
            Type::U16 => Self::Integer(false, 16),
            Type::S32 => Self::Integer(true, 32),
            Type::U32 => Self::Integer(false, 32),
            Type::S64 => Self::Integer(true, 64),
            Type::U64 => Self::Integer(false, 64),
            Type::Float32 => Self::Float32,
            Type::Float64 => Self::Float64,
            Type::Char => Self::Char,
            Type::String => Self::String,
            Type::List(list) => Self::List(of(list.ty())?.into()),
            Type::Record(record) => Self::Record(
                record
                    .fields()
                    .map(|field| Ok((field.name.into(), of(field.ty)?)))
                    .collect::<Result<_, &str>>()?,
            ),
            Type::Tuple(tuple) => Self::Tuple(tuple.types().map(of).collect::<Result<_, _>>()?),
            Type::Variant(variant) => Self::Variant(
                variant
                    .cases()
                    .map(|case| Ok((case.name.into(), case.ty.map(&mut of).transpose()?)))
                    .collect::<Result<_, &str>>()?,
            ),
            Type::Enum(names) => Self::Enum(names.names().map(Into::into).collect()),
            Type::Flags(names) => Self::Flags(names.names().map(Into::into).collect()),
            Type::Option(option) => Self::Option(of(option.ty())?.into()),
            Type::Result(result) => Self::Result(
                result.ok().map(&mut of).transpose()?.map(Box::new),
                result.err().map(of).transpose()?.map(Box::new),
            ),
            Type::Own(_) | Type::Borrow(_) => return Err("it takes or returns a resource"),
            _ => return Err("it has a type that is not in WASI 0.2"),
        })
    }

    pub fn schema(&self) -> Value {
        let or_null =
            |shape: &Option<Box<Self>>| shape.as_ref().map_or(json!({ "type": "null" }), |shape| shape.schema());
        match self {
            Self::Bool => json!({ "type": "boolean" }),
            Self::Integer(_, 64) => {
                json!({
                    "type": ["integer", "string"],
                    "pattern": "^-?[0-9]{1,20}$",
                    "description": "Past 2^53, a string of digits.",
                })
            }
            Self::Integer(is_signed, bits) => {
                json!({
                    "type": "integer",
                    "minimum": range(*is_signed, *bits).0,
                    "maximum": range(*is_signed, *bits).1,
                })
            }
            Self::Float32 | Self::Float64 => json!({ "type": ["number", "string"], "pattern": "^(NaN|-?inf)$" }),
            Self::Char => json!({ "type": "string", "minLength": 1, "maxLength": 1 }),
            Self::String => json!({ "type": "string" }),
            Self::List(item) => json!({ "type": "array", "items": item.schema() }),
            Self::Record(fields) => {
                let required = fields
                    .iter()
                    .filter(|(_, shape)| !matches!(shape, Self::Option(_)))
                    .map(|(name, _)| &**name);
                object(
                    fields.iter().map(|(name, shape)| (name, shape.schema())).collect(),
                    required.collect(),
                )
            }
            Self::Tuple(items) => {
                json!({
                    "type": "array",
                    "prefixItems": items.iter().map(Self::schema).collect::<Value>(),
                    "items": {},
                    "minItems": items.len(),
                    "maxItems": items.len(),
                })
            }
            Self::Variant(cases) => {
                let case = |(name, payload): &(String, Option<Self>)| match payload {
                    Some(shape) => object(
                        json!({ "tag": { "const": name }, "val": shape.schema() }),
                        vec!["tag", "val"],
                    ),
                    None => object(json!({ "tag": { "const": name } }), vec!["tag"]),
                };
                json!({ "anyOf": cases.iter().map(case).collect::<Value>() })
            }
            Self::Enum(names) => json!({ "type": "string", "enum": names }),
            Self::Flags(names) => json!({ "type": "array", "items": { "type": "string", "enum": names } }),
            // Null alone could not tell `none` from `some(none)`.
            Self::Option(inner) if matches!(**inner, Self::Option(_)) => {
                json!({ "anyOf": [object(json!({ "some": inner.schema() }), vec!["some"]), { "type": "null" }] })
            }
            Self::Option(inner) => json!({ "anyOf": [inner.schema(), { "type": "null" }] }),
            Self::Result(ok, err) => {
                json!({ "anyOf": [object(json!({ "ok": or_null(ok) }), vec!["ok"]), object(json!({ "err": or_null(err) }), vec!["err"])] })
            }
        }
    }

    /// The JSON has passed [`Self::schema`], so what can still be wrong is a number's range.
    pub fn to_val(&self, json: &Value) -> Result<Val, String> {
        let wrong = || "is not of its type".to_owned();
        let text = || json.as_str().ok_or_else(wrong);
        let items = || json.as_array().ok_or_else(wrong);
        let payload =
            |shape: Option<&Self>, json: &Value| shape.map(|shape| shape.to_val(json).map(Box::new)).transpose();
        let float = || json.as_f64().or_else(|| json.as_str()?.parse().ok()).ok_or_else(wrong);
        Ok(match self {
            Self::Bool => Val::Bool(json.as_bool().ok_or_else(wrong)?),
            Self::Integer(is_signed, bits) => integer(json, *is_signed, *bits)?,
            Self::Float32 => match float()? {
                wide if wide.is_finite() && (wide as f32).is_infinite() => return Err("is too large for an f32".into()),
                wide => Val::Float32(wide as f32),
            },
            Self::Float64 => Val::Float64(float()?),
            Self::Char => Val::Char(text()?.parse().map_err(|_| wrong())?),
            Self::String => Val::String(text()?.into()),
            Self::List(item) => Val::List(
                items()?
                    .iter()
                    .map(|json| item.to_val(json))
                    .collect::<Result<_, _>>()?,
            ),
            Self::Record(fields) => {
                let field = |(name, shape): &(String, Self)| {
                    shape
                        .to_val(&json[name])
                        .map(|value| (name.clone(), value))
                        .map_err(|problem| format!("`{name}` {problem}").replace("` `", "."))
                };
                Val::Record(fields.iter().map(field).collect::<Result<_, _>>()?)
            }
            Self::Tuple(shapes) => Val::Tuple(
                shapes
                    .iter()
                    .enumerate()
                    .map(|(index, shape)| shape.to_val(&json[index]))
                    .collect::<Result<_, _>>()?,
            ),
            Self::Variant(cases) => {
                let (name, shape) = cases.iter().find(|(name, _)| json["tag"] == **name).ok_or_else(wrong)?;
                Val::Variant(name.clone(), payload(shape.as_ref(), &json["val"])?)
            }
            Self::Enum(_) => Val::Enum(text()?.into()),
            Self::Flags(names) => Val::Flags(items().map(|set| {
                names
                    .iter()
                    .filter(|name| set.contains(&json!(name)))
                    .cloned()
                    .collect()
            })?),
            Self::Option(_) if json.is_null() => Val::Option(None),
            Self::Option(inner) => Val::Option(payload(
                Some(inner),
                if matches!(**inner, Self::Option(_)) {
                    &json["some"]
                } else {
                    json
                },
            )?),
            Self::Result(ok, err) => Val::Result(match json.get("ok") {
                Some(json) => Ok(payload(ok.as_deref(), json)?),
                None => Err(payload(err.as_deref(), &json["err"])?),
            }),
        })
    }
}

fn integer(json: &Value, is_signed: bool, bits: u32) -> Result<Val, String> {
    let exact_float = || {
        json.as_f64()
            .filter(|real| real.fract() == 0.0 && real.abs() <= MAX_SAFE_INTEGER as f64)
            .map(|real| real as i128)
    };
    let number = json
        .as_number()
        .and_then(|number| number.as_i128())
        .or_else(exact_float)
        .or_else(|| json.as_str()?.parse().ok());
    let (least, most) = range(is_signed, bits);
    let number = number
        .filter(|number| (least..=most).contains(number))
        .ok_or_else(|| format!("must be a whole number from {least} to {most}"))?;
    Ok(match (is_signed, bits) {
        (true, 8) => Val::S8(number as i8),
        (false, 8) => Val::U8(number as u8),
        (true, 16) => Val::S16(number as i16),
        (false, 16) => Val::U16(number as u16),
        (true, 32) => Val::S32(number as i32),
        (false, 32) => Val::U32(number as u32),
        (true, _) => Val::S64(number as i64),
        (false, _) => Val::U64(number as u64),
    })
}

pub(super) fn to_json(value: Val) -> Value {
    let long = |number: i128| {
        if number.unsigned_abs() > MAX_SAFE_INTEGER {
            number.to_string().into()
        } else {
            json!(number)
        }
    };
    let float = |real: f64| {
        if real.is_finite() {
            real.into()
        } else {
            real.to_string().into()
        }
    };
    let member =
        |key: &str, value: Option<Box<Val>>| (key.to_owned(), value.map_or(Value::Null, |value| to_json(*value)));
    match value {
        Val::Bool(flag) => flag.into(),
        Val::S8(number) => number.into(),
        Val::U8(number) => number.into(),
        Val::S16(number) => number.into(),
        Val::U16(number) => number.into(),
        Val::S32(number) => number.into(),
        Val::U32(number) => number.into(),
        Val::S64(number) => long(number.into()),
        Val::U64(number) => long(number.into()),
        // The number is widened by way of its shortest digits, so that 0.1 is not 0.10000000149011612.
        Val::Float32(real) => float(real.to_string().parse().unwrap_or(real.into())),
        Val::Float64(real) => float(real),
        Val::Char(character) => character.to_string().into(),
        Val::String(text) | Val::Enum(text) => text.into(),
        Val::List(items) | Val::Tuple(items) => items.into_iter().map(to_json).collect(),
        Val::Record(fields) => fields.into_iter().map(|(name, value)| (name, to_json(value))).collect(),
        Val::Variant(name, payload) => [("tag".to_owned(), name.into())]
            .into_iter()
            .chain(payload.map(|value| member("val", Some(value))))
            .collect::<Map<_, _>>()
            .into(),
        Val::Flags(names) => names.into(),
        Val::Option(Some(inner)) if matches!(*inner, Val::Option(_)) => {
            [member("some", Some(inner))].into_iter().collect()
        }
        Val::Option(inner) => member("", inner).1,
        Val::Result(result) => [result.map_or_else(|error| member("err", error), |value| member("ok", value))]
            .into_iter()
            .collect(),
        // `Shape::of` admits no other.
        _ => Value::Null,
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    /// A random shape, with JSON of that shape.
    fn sample(rng: &mut StdRng, depth: u32) -> (Shape, Value) {
        let names = || ["a", "tag", "some"].map(String::from);
        let choice = rng.random_range(0..if depth == 0 { 8 } else { 14 });
        let mut several = || -> (Vec<Shape>, Vec<Value>) { (0..3).map(|_| sample(rng, depth - 1)).unzip() };
        match choice {
            0 => (Shape::Bool, json!(rng.random::<bool>())),
            1 => {
                let is_signed = rng.random();
                let bits = 8 << rng.random_range(0..4);
                let (least, most) = range(is_signed, bits);
                let number = *[least, most, rng.random_range(least..=most), 0].choose(rng).unwrap();
                (
                    Shape::Integer(is_signed, bits),
                    if number.unsigned_abs() >= 1 << 53 {
                        json!(number.to_string())
                    } else {
                        json!(number)
                    },
                )
            }
            2 => (
                Shape::Float32,
                [json!(0.1), json!(-3.25e30), json!("NaN")].choose(rng).unwrap().clone(),
            ),
            3 => (
                Shape::Float64,
                [json!(rng.random::<f64>() * 1e300), json!("-inf")]
                    .choose(rng)
                    .unwrap()
                    .clone(),
            ),
            4 => (Shape::Char, json!(rng.random::<char>())),
            5 => (
                Shape::String,
                json!(rng.random::<[char; 3]>().iter().collect::<String>()),
            ),
            6 => (Shape::Enum(names().into()), json!(names().choose(rng))),
            7 => (
                Shape::Flags(names().into()),
                names().into_iter().filter(|_| rng.random()).collect(),
            ),
            8 => {
                let (shapes, values) = several();
                (Shape::Tuple(shapes), values.into())
            }
            9 => {
                let (shapes, values) = several();
                (
                    Shape::Record(names().into_iter().zip(shapes).collect()),
                    names().into_iter().zip(values).collect(),
                )
            }
            _ => {
                let (shape, value) = sample(rng, depth - 1);
                let is_first = rng.random::<bool>();
                let pick = |first: Value, second: Value| if is_first { first } else { second };
                let some = if matches!(shape, Shape::Option(_)) {
                    json!({ "some": value })
                } else {
                    value.clone()
                };
                match choice {
                    10 => (Shape::List(shape.into()), pick(json!([]), json!([value, value]))),
                    11 => (Shape::Option(shape.into()), pick(Value::Null, some)),
                    12 => (
                        Shape::Result(None, Some(shape.into())),
                        pick(json!({ "ok": null }), json!({ "err": value })),
                    ),
                    _ => (
                        Shape::Variant(vec![("x".into(), None), ("y".into(), Some(shape))]),
                        pick(json!({ "tag": "x" }), json!({ "tag": "y", "val": value })),
                    ),
                }
            }
        }
    }

    #[test]
    fn json_comes_back_from_a_wit_value_unchanged() {
        let mut rng = StdRng::seed_from_u64(6);
        for _ in 0..5000 {
            let (shape, json) = sample(&mut rng, 4);
            assert_eq!(to_json(shape.to_val(&json).unwrap()), json, "{shape:?}");
        }
    }
}
