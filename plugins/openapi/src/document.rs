//! The description, parsed only as far as it is used. A large one would take a hundred megabytes as a whole.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::Read;
use std::rc::Rc;

use indexmap::IndexMap;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use serde_json::value::RawValue;
use toolyard_sdk::{Error, Result};

const STEP_BYTES: usize = 4 << 20;
const MAX_HOPS: usize = 32;

/// An object whose members have not been parsed.
#[derive(Default)]
pub struct Object(pub IndexMap<String, &'static RawValue>);

impl Object {
    pub fn parse(json: &'static RawValue) -> Result<Self> {
        Ok(Self(
            serde_json::from_str(json.get()).map_err(|_| "it is not an object")?,
        ))
    }

    /// A member, or null.
    pub fn get(&self, key: &str) -> Value {
        let parsed = self.0.get(key).and_then(|json| serde_json::from_str(json.get()).ok());
        parsed.unwrap_or_default()
    }

    pub fn text(&self, key: &str) -> String {
        self.get(key).as_str().unwrap_or_default().trim().into()
    }
}

pub struct Document {
    pub root: Rc<Object>,
    /// The objects and the values that references have led through and to, by their pointers.
    objects: RefCell<HashMap<String, Rc<Object>>>,
    values: RefCell<HashMap<String, Rc<Value>>>,
}

pub fn invalid(problem: impl Into<String>) -> Error {
    Error::new("BAD_DESCRIPTION", problem)
}

impl Document {
    pub fn read(mut input: impl Read) -> Result<Self> {
        let mut bytes = Vec::new();
        // Doubling the buffer would waste so much that the host would not keep the instance.
        loop {
            bytes.reserve_exact(STEP_BYTES + 64);
            if input.by_ref().take(STEP_BYTES as u64).read_to_end(&mut bytes)? < STEP_BYTES {
                break;
            }
        }
        if bytes.is_empty() {
            return Err(invalid(
                "it has no description; install it with `toolyard install openapi:FILE_OR_URL`",
            ));
        }
        bytes.shrink_to_fit();
        let root = serde_json::from_str(String::from_utf8(bytes)?.leak())
            .map_err(|error| invalid(format!("the description is not an object of JSON or YAML: {error}")))?;
        let root = Object(root);
        if root.0.contains_key("swagger") {
            return Err(invalid(
                "the description is Swagger 2.0; convert it to OpenAPI 3, as swagger2openapi does",
            ));
        }
        let version = root.get("openapi").to_string();
        if !version.trim_matches('"').starts_with('3') {
            return Err(invalid(
                "this is not an OpenAPI 3 description, which has `openapi: 3.…` at its top",
            ));
        }
        Ok(Self {
            root: Rc::new(root),
            objects: RefCell::default(),
            values: RefCell::default(),
        })
    }

    /// The text that a reference leads to. Nothing outside the description is ever read.
    pub fn find(&self, reference: &str) -> Result<&'static RawValue> {
        let Some(pointer) = reference.strip_prefix('#') else {
            return Err(format!("`{reference}` is outside the description; bundle it into one file").into());
        };
        let found = self.at(&percent_decode_str(pointer).decode_utf8_lossy());
        found.ok_or_else(|| format!("`{reference}` leads nowhere").into())
    }

    fn at(&self, pointer: &str) -> Option<&'static RawValue> {
        let (parent, key) = pointer.rsplit_once('/')?;
        let key = key.replace("~1", "/").replace("~0", "~");
        self.members_at(parent)?.0.get(&key).copied()
    }

    fn members_at(&self, pointer: &str) -> Option<Rc<Object>> {
        if pointer.is_empty() {
            return Some(self.root.clone());
        }
        if let Some(known) = self.objects.borrow().get(pointer) {
            return Some(known.clone());
        }
        let json = Some(pointer).filter(|pointer| pointer.matches('/').count() < MAX_HOPS);
        let json = self.at(json?)?;
        let object = Object::parse(json).ok().or_else(|| {
            let items: Vec<&'static RawValue> = serde_json::from_str(json.get()).ok()?;
            Some(Object((0..).map(|index: usize| index.to_string()).zip(items).collect()))
        });
        let object = Rc::new(object?);
        self.objects.borrow_mut().insert(pointer.into(), object.clone());
        Some(object)
    }

    pub fn resolve(&self, reference: &str) -> Result<Rc<Value>> {
        if let Some(known) = self.values.borrow().get(reference) {
            return Ok(known.clone());
        }
        let value: Rc<Value> = serde_json::from_str(self.find(reference)?.get())?;
        self.values.borrow_mut().insert(reference.into(), value.clone());
        Ok(value)
    }

    /// A parameter, a body or a security scheme, at the end of any references.
    pub fn follow(&self, value: Value) -> Result<Rc<Value>> {
        let mut value = Rc::new(value);
        for _ in 0..MAX_HOPS {
            match value["$ref"].as_str() {
                Some(reference) => value = self.resolve(reference)?,
                None => return Ok(value),
            }
        }
        Err("its references go round in a circle".into())
    }
}
