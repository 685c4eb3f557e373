//! What the proxy shows a tool in a registry's place: one certificate for all the registries' hosts,
//! from an authority that can vouch for no others. The authority's key is dropped once it has signed.
//!
//! The two have a fixed shape (RFC 5280) and nothing is parsed, so they are written without a library.

use std::collections::BTreeSet;
use std::io;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::{SignedDuration, Timestamp};
use ring::digest::{SHA256, digest};
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;

/// A session keeps its certificates for as long as it lives.
const LIFETIME: SignedDuration = SignedDuration::from_hours(30 * 24);
/// The clock may be set back.
const BACKDATING: SignedDuration = SignedDuration::from_hours(24);
const PEM_LINE_BYTES: usize = 48;
const KEY_ID_BYTES: usize = 16;

const BOOLEAN: u8 = 0x01;
const INTEGER: u8 = 0x02;
const BITS: u8 = 0x03;
const OCTETS: u8 = 0x04;
const OID: u8 = 0x06;
const UTF8: u8 = 0x0c;
const UTC_TIME: u8 = 0x17;
const GENERALIZED_TIME: u8 = 0x18;
const SEQUENCE: u8 = 0x30;
const SET: u8 = 0x31;
/// A field's number is added to these.
const FIELD: u8 = 0x80;
const NESTED_FIELD: u8 = 0xa0;
const DNS_NAME: u8 = FIELD + 2;
const IP_ADDRESS: u8 = FIELD + 7;

const ECDSA_WITH_SHA256: &[u8] = &[0x2a, 0x86, 0x48, 0xce, 0x3d, 4, 3, 2];
const EC_PUBLIC_KEY: &[u8] = &[0x2a, 0x86, 0x48, 0xce, 0x3d, 2, 1];
const P256: &[u8] = &[0x2a, 0x86, 0x48, 0xce, 0x3d, 3, 1, 7];
const COMMON_NAME: &[u8] = &[0x55, 4, 3];
const SERVER_AUTH: &[u8] = &[0x2b, 6, 1, 5, 5, 7, 3, 1];
/// The number of unused bits, and the bits.
const SIGNS_CERTIFICATES: &[u8] = &[2, 0b0000_0100];
const SIGNS_HANDSHAKES: &[u8] = &[7, 0b1000_0000];

/// By the last number of its identifier.
#[derive(Clone, Copy)]
enum Extension {
    SubjectKey = 14,
    KeyUsage = 15,
    Names = 17,
    BasicConstraints = 19,
    NameConstraints = 30,
    AuthorityKey = 35,
    ExtendedKeyUsage = 37,
}

fn der(tag: u8, content: &[u8]) -> Vec<u8> {
    let length = content.len().to_be_bytes();
    let length = &length[content.len().leading_zeros() as usize / 8..];
    match content.len() {
        short @ ..0x80 => [&[tag, short as u8], content].concat(),
        _ => [&[tag, 0x80 + length.len() as u8], length, content].concat(),
    }
}

fn sequence(parts: &[Vec<u8>]) -> Vec<u8> {
    der(SEQUENCE, &parts.concat())
}

fn whole_bytes(bytes: &[u8]) -> Vec<u8> {
    der(BITS, &[&[0], bytes].concat())
}

fn time(at: Timestamp) -> Vec<u8> {
    let text = at.strftime("%Y%m%d%H%M%SZ").to_string();
    match &*text < "2050" {
        true => der(UTC_TIME, &text.as_bytes()[2..]),
        false => der(GENERALIZED_TIME, text.as_bytes()),
    }
}

impl Extension {
    fn with(self, value: Vec<u8>) -> Vec<u8> {
        let is_critical = matches!(
            self,
            Self::KeyUsage | Self::BasicConstraints | Self::NameConstraints
        );
        let critical = if is_critical {
            der(BOOLEAN, &[0xff])
        } else {
            Vec::new()
        };
        sequence(&[
            der(OID, &[0x55, 0x1d, self as u8]),
            critical,
            der(OCTETS, &value),
        ])
    }
}

/// As a constraint, an address has a mask.
fn host_name(host: &str, is_constraint: bool) -> Vec<u8> {
    let mut address = match host.parse() {
        Ok(IpAddr::V4(address)) => address.octets().to_vec(),
        Ok(IpAddr::V6(address)) => address.octets().to_vec(),
        Err(_) => return der(DNS_NAME, host.as_bytes()),
    };
    if is_constraint {
        address.resize(2 * address.len(), 0xff);
    }
    der(IP_ADDRESS, &address)
}

fn no_key<E>(_: E) -> io::Error {
    io::Error::other("no key could be made")
}

struct Party {
    name: Vec<u8>,
    id: Vec<u8>,
    key: EcdsaKeyPair,
    private: Vec<u8>,
}

impl Party {
    fn new(name: &str) -> io::Result<Self> {
        let (kind, random) = (&ECDSA_P256_SHA256_ASN1_SIGNING, SystemRandom::new());
        let private = EcdsaKeyPair::generate_pkcs8(kind, &random).map_err(no_key)?;
        let key = EcdsaKeyPair::from_pkcs8(kind, private.as_ref(), &random).map_err(no_key)?;
        let name = sequence(&[der(OID, COMMON_NAME), der(UTF8, name.as_bytes())]);
        Ok(Self {
            name: sequence(&[der(SET, &name)]),
            id: digest(&SHA256, key.public_key().as_ref()).as_ref()[..KEY_ID_BYTES].into(),
            private: private.as_ref().into(),
            key,
        })
    }

    fn certify(&self, subject: &Self, extensions: &[Vec<u8>]) -> io::Result<Vec<u8>> {
        let (algorithm, now) = (sequence(&[der(OID, ECDSA_WITH_SHA256)]), Timestamp::now());
        let key_kind = sequence(&[der(OID, EC_PUBLIC_KEY), der(OID, P256)]);
        let keys = [
            Extension::SubjectKey.with(der(OCTETS, &subject.id)),
            Extension::AuthorityKey.with(sequence(&[der(FIELD, &self.id)])),
        ];
        let signed = sequence(&[
            // Version 3, and a serial number that is positive.
            der(NESTED_FIELD, &der(INTEGER, &[2])),
            der(INTEGER, &[&[1], &subject.id[..]].concat()),
            algorithm.clone(),
            self.name.clone(),
            sequence(&[time(now - BACKDATING), time(now + LIFETIME)]),
            subject.name.clone(),
            sequence(&[key_kind, whole_bytes(subject.key.public_key().as_ref())]),
            der(NESTED_FIELD + 3, &sequence(&[&keys, extensions].concat())),
        ]);
        let signature = self
            .key
            .sign(&SystemRandom::new(), &signed)
            .map_err(no_key)?;
        Ok(sequence(&[
            signed,
            algorithm,
            whole_bytes(signature.as_ref()),
        ]))
    }
}

pub(super) struct Certificates {
    /// In PEM.
    pub(super) authority: String,
    pub(super) servers: Vec<u8>,
    key: Vec<u8>,
    settings: OnceLock<Result<Arc<ServerConfig>, rustls::Error>>,
}

impl Certificates {
    pub(super) fn new(hosts: BTreeSet<&str>) -> io::Result<Self> {
        let hosts = Vec::from_iter(hosts);
        Self::constrained(&hosts, &hosts)
    }

    pub(super) fn constrained(permitted: &[&str], hosts: &[&str]) -> io::Result<Self> {
        let authority = Party::new("mcp-wezterm sandbox authority")?;
        let server = Party::new("mcp-wezterm sandbox proxy")?;
        // A kind of name that is not listed at all would be free.
        let permitted = permitted.iter().chain(&["invalid", "0.0.0.0"]);
        let permitted: Vec<_> = permitted
            .flat_map(|host| sequence(&[host_name(host, true)]))
            .collect();
        let own = [
            Extension::BasicConstraints
                .with(sequence(&[der(BOOLEAN, &[0xff]), der(INTEGER, &[0])])),
            Extension::KeyUsage.with(der(BITS, SIGNS_CERTIFICATES)),
            Extension::NameConstraints.with(sequence(&[der(NESTED_FIELD, &permitted)])),
        ];
        let names: Vec<_> = hosts.iter().map(|host| host_name(host, false)).collect();
        let servers = [
            Extension::KeyUsage.with(der(BITS, SIGNS_HANDSHAKES)),
            Extension::ExtendedKeyUsage.with(sequence(&[der(OID, SERVER_AUTH)])),
            Extension::Names.with(sequence(&names)),
        ];
        let own = authority.certify(&authority, &own)?;
        let lines: String = own
            .chunks(PEM_LINE_BYTES)
            .map(|line| STANDARD.encode(line) + "\n")
            .collect();
        Ok(Self {
            authority: format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n"),
            servers: authority.certify(&server, &servers)?,
            key: server.private,
            settings: OnceLock::new(),
        })
    }

    pub(super) fn server_settings(&self) -> io::Result<Arc<ServerConfig>> {
        let make = || {
            #[allow(deprecated, reason = "ring is the only provider that is built")]
            let provider = Arc::new(rustls::crypto::ring::default_provider());
            let key = PrivateKeyDer::Pkcs8(self.key.clone().into());
            ServerConfig::builder_with_provider(provider)
                .with_safe_default_protocol_versions()?
                .with_no_client_auth()
                .with_single_cert(vec![self.servers.clone().into()], key)
                .map(Arc::new)
        };
        self.settings
            .get_or_init(make)
            .clone()
            .map_err(io::Error::other)
    }
}
