//! Making a certificate. Each gets a CA of its own, whose key is thrown away and so cannot be stolen.

use std::{collections::BTreeSet, net::IpAddr, time::SystemTime};

use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};
use x509_parser::{extensions::GeneralName, parse_x509_certificate};

use super::{Pair, certificates, to_pem};

/// For API servers whose clocks are behind.
const BACKDATING: SignedDuration = SignedDuration::from_hours(1);

/// A leaf followed by its CA, and the leaf's key.
#[derive(Clone, PartialEq, Eq)]
pub struct Generation {
    pub pair: Pair,
    pub ca: String,
    pub hosts: BTreeSet<String>,
    pub issued: Timestamp,
    pub expires: Timestamp,
}

impl Generation {
    pub fn issue(
        hosts: &BTreeSet<String>,
        lifetime: SignedDuration,
        now: Timestamp,
    ) -> Result<Self, rcgen::Error> {
        let dated = |mut params: CertificateParams, name: String| {
            params.distinguished_name.push(DnType::CommonName, name);
            params.not_before = SystemTime::from(now - BACKDATING).into();
            params.not_after = SystemTime::from(now + lifetime).into();
            params
        };
        let mut ca =
            dated(CertificateParams::default(), format!("restamp CA {}", now.as_millisecond()));
        ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let ca = CertifiedIssuer::self_signed(ca, new_key()?)?;

        let mut leaf =
            dated(CertificateParams::new(Vec::from_iter(hosts.iter().cloned()))?, "restamp".into());
        leaf.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        leaf.use_authority_key_identifier_extension = true;
        let key = new_key()?;
        let certificate = leaf.signed_by(&key, &ca)?.pem() + &ca.pem();
        let pair = Pair { certificate: certificate.into(), key: key.serialize_pem().into() };
        Self::read(pair).ok_or(rcgen::Error::CouldNotParseCertificate)
    }

    /// `None` if it is damaged.
    pub fn read(pair: Pair) -> Option<Self> {
        pair.load().ok()?;
        let chain = certificates(&pair.certificate)?;
        let (_, leaf) = parse_x509_certificate(&chain[0]).ok()?;
        let names = &leaf.subject_alternative_name().ok()??.value.general_names;
        let time =
            |time: x509_parser::time::ASN1Time| Timestamp::from_second(time.timestamp()).ok();
        Some(Self {
            ca: to_pem(chain.get(1)?),
            hosts: names.iter().filter_map(host).collect(),
            issued: time(leaf.validity().not_before)? + BACKDATING,
            expires: time(leaf.validity().not_after)?,
            pair,
        })
    }

    pub fn lifetime(&self) -> SignedDuration {
        self.issued.duration_until(self.expires)
    }
}

/// With rcgen's default of P-384, each handshake would cost milliseconds.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)
}

fn host(name: &GeneralName) -> Option<String> {
    match *name {
        GeneralName::DNSName(name) => Some(name.into()),
        GeneralName::IPAddress(bytes) => {
            let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
            v4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from))
                .ok()
                .map(|ip| ip.to_string())
        }
        _ => None,
    }
}
