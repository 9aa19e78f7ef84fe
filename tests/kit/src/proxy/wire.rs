//! What the proxy has to know of the API server's encodings.

use bytes::Bytes;
use serde_json::{Value, json};

use crate::protobuf::field;

#[derive(Clone, Copy)]
pub enum Encoding {
    Json,
    Protobuf,
}

impl Encoding {
    pub fn end_of_last_event(self, watch: &[u8]) -> usize {
        let next_frame = |&start: &usize| {
            let length = u32::from_be_bytes(*watch[start..].first_chunk()?) as usize;
            Some(start + 4 + length).filter(|end| *end <= watch.len())
        };
        match self {
            Self::Json => watch.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1),
            Self::Protobuf => std::iter::successors(Some(0), next_frame).last().unwrap_or(0),
        }
    }

    /// The event that ends a watch with 410 Gone.
    pub fn expiry(self) -> Bytes {
        /// Field 6 of a `Status`, set to 410.
        const GONE: &[u8] = &[6 << 3, 0x9a, 0x03];

        match self {
            Self::Json => format!("{}\n", json!({"type": "ERROR", "object": status(410)})).into(),
            Self::Protobuf => {
                let object = [b"k8s\0".into(), field(2, GONE)].concat();
                let event = [field(1, b"ERROR"), field(2, &field(1, &object))].concat();
                [(event.len() as u32).to_be_bytes().into(), event].concat().into()
            }
        }
    }
}

pub fn status(code: u16) -> Value {
    let reason = match code {
        403 => "Forbidden",
        404 => "NotFound",
        409 => "Conflict",
        410 => "Expired",
        429 => "TooManyRequests",
        _ => "InternalError",
    };
    json!({
        "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
        "code": code, "reason": reason, "message": "injected by the test's proxy",
    })
}
