//! When a certificate expires.

use jiff::Timestamp;

/// Of the first certificate in a PEM file, which in a chain is the leaf.
pub fn expiry(pem: &[u8]) -> Option<Timestamp> {
    let mut blocks = x509_parser::pem::Pem::iter_from_buffer(pem).map_while(Result::ok);
    let block = blocks.find(|block| block.label == "CERTIFICATE")?;
    let expires = block.parse_x509().ok()?.validity().not_after.timestamp();
    Timestamp::from_second(expires).ok()
}
