//! Ruby hashes as the core's settings. Loading Ruby's `json` could clash with the program's own.

use corkscrews_core::recorder::TextSource;
use magnus::r_hash::ForEach;
use magnus::value::ReprValue;
use magnus::{Error, Float, Integer, RArray, RHash, Ruby, Symbol, Value};
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use crate::vm;

pub fn parse<T: DeserializeOwned>(ruby: &Ruby, options: RHash) -> Result<T, Error> {
    let json = to_json(options.as_value())?;
    serde_json::from_value(json).map_err(|error| super::errors::failure(ruby, "UsageError", error))
}

/// Of a string or a symbol, with any invalid bytes replaced.
pub fn text(value: Value) -> Option<String> {
    vm::with_name(value, |bytes| String::from_utf8_lossy(bytes).into_owned())
}

/// Of a string or a symbol. Anything else has none.
pub fn bytes(value: Value) -> impl TextSource {
    move |out: &mut Vec<u8>| _ = vm::with_name(value, |bytes| out.extend_from_slice(bytes))
}

fn to_json(value: Value) -> Result<Json, Error> {
    Ok(if let Some(text) = text(value) {
        text.into()
    } else if let Some(integer) = Integer::from_value(value) {
        integer.to_i64()?.into()
    } else if let Some(float) = Float::from_value(value) {
        float.to_f64().into()
    } else if let Some(array) = RArray::from_value(value) {
        array.into_iter().map(to_json).collect::<Result<_, _>>()?
    } else if let Some(hash) = RHash::from_value(value) {
        let mut object = serde_json::Map::new();
        hash.foreach(|key: Symbol, value: Value| {
            if !value.is_nil() {
                object.insert(key.name()?.into_owned(), to_json(value)?);
            }
            Ok(ForEach::Continue)
        })?;
        object.into()
    } else {
        value.to_bool().into()
    })
}
