//! A limit on the memory that parsed manifests take. Aliases and tiny objects make that many times
//! the size of their files.

use serde_json::Value;

use super::LineError;

const MAX_BYTES: usize = 512 << 20;
const VALUE_BYTES: usize = size_of::<Value>();
/// A mapping allocates room for several entries at once.
const MAPPING_BYTES: usize = 640;

/// What the files that one flag names may still take.
pub struct Allowance(usize);

impl Default for Allowance {
    fn default() -> Self {
        Self(MAX_BYTES)
    }
}

impl Allowance {
    /// Refuses JSON from its punctuation, since that parser has no limit of its own.
    pub fn admit_json(&self, text: &str) -> Result<(), LineError> {
        let weight = |byte| match byte {
            b'{' => MAPPING_BYTES,
            b',' | b'[' => 2 * VALUE_BYTES,
            _ => 0,
        };
        self.less(text.bytes().map(weight).sum(), 1).map(drop)
    }

    pub fn spend(&mut self, document: &Value, line: usize) -> Result<(), LineError> {
        self.0 = self.less(size(document), line)?;
        Ok(())
    }

    fn less(&self, bytes: usize, line: usize) -> Result<usize, LineError> {
        self.0.checked_sub(bytes).ok_or_else(|| LineError {
            line,
            cause: format!(
                "the manifests expand past the limit of {} MiB; give fewer at a time",
                MAX_BYTES >> 20
            ),
        })
    }
}

fn size(value: &Value) -> usize {
    VALUE_BYTES
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(size).sum(),
            Value::Object(fields) => {
                MAPPING_BYTES
                    + fields.iter().map(|(key, value)| key.len() + size(value)).sum::<usize>()
            }
            _ => 0,
        }
}
