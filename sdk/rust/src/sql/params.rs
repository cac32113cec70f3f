use super::Value;

/// What can stand for `$1`.
pub trait ToValue {
    /// The value to bind.
    fn to_value(&self) -> Value;
}

macro_rules! to_value {
    ($($($type:ty),+ => |$value:ident| $convert:expr;)*) => {$($(
        impl ToValue for $type {
            fn to_value(&self) -> Value {
                let $value = self;
                $convert
            }
        }
    )+)*};
}

to_value! {
    Value => |value| value.clone();
    bool => |flag| Value::Boolean(*flag);
    i64 => |integer| Value::Integer(*integer);
    i8, i16, i32, u8, u16, u32 => |integer| Value::Integer((*integer).into());
    u64, usize => |integer| (*integer).try_into().map_or_else(|_| Value::Decimal(integer.to_string()), Value::Integer);
    f64 => |real| Value::Real(*real);
    f32 => |real| Value::Real((*real).into());
    str, String => |text| Value::Text(text.to_owned());
    [u8], Vec<u8> => |bytes| Value::Blob(bytes.to_vec());
    serde_json::Value => |json| Value::Json(json.to_string());
}

impl<T: ToValue + ?Sized> ToValue for &T {
    fn to_value(&self) -> Value {
        T::to_value(self)
    }
}

impl<T: ToValue> ToValue for Option<T> {
    fn to_value(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::to_value)
    }
}

/// A statement's parameters: a tuple such as `()`, `(id,)` or `(id, name)`, or a `Vec` of [`Value`]s.
pub trait Params {
    /// The values, in order.
    fn into_values(self) -> Vec<Value>;
}

impl Params for Vec<Value> {
    fn into_values(self) -> Vec<Value> {
        self
    }
}

macro_rules! tuples {
    ($($name:ident)*) => {
        impl<$($name: ToValue),*> Params for ($($name,)*) {
            #[allow(non_snake_case)]
            fn into_values(self) -> Vec<Value> {
                let ($($name,)*) = self;
                vec![$($name.to_value()),*]
            }
        }
        tuples!(@shorter $($name)*);
    };
    (@shorter) => {};
    (@shorter $first:ident $($rest:ident)*) => { tuples!($($rest)*); };
}
tuples!(A B C D E F G H I J K L);
