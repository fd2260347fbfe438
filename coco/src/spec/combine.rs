//! Merges the specs of nested scopes.

use super::{Key, Spec, Value};
use crate::{Error, Result};

impl Spec {
    /// The spec of a scope that has `inner` and lies within this one. An inner entry replaces an outer one where
    /// the two are compatible; otherwise the error names the key.
    pub fn combine_with(&self, inner: &Spec) -> Result<Spec> {
        let changes_device = inner.get(Key::Device).is_some() && inner.device() != self.device();
        let mut combined = self.clone();
        for (&key, new) in &inner.entries {
            if let Some(old) = combined.entries.insert(key, new.clone())
                && let Some(rule) = broken_rule(key, &old, new, changes_device)
            {
                return Err(Error::usage(format!("{key} is {old} in the outer spec and {new} in the inner: {rule}")));
            }
        }
        Ok(combined)
    }
}

fn broken_rule(key: Key, outer: &Value, inner: &Value, changes_device: bool) -> Option<&'static str> {
    match (key, outer, inner) {
        _ if outer == inner => None,
        // Scopes hand each other data and pointers as they are.
        (Key::Endianness | Key::PointerBits, ..) => Some("they must agree"),
        (Key::Triple, ..) if !changes_device => Some("they must agree on one device"),
        (_, Value::Alignment { required: outer, .. }, Value::Alignment { required: inner, .. })
            if outer % inner != 0 =>
        {
            Some("the inner required alignment must divide the outer")
        }
        _ => None,
    }
}
