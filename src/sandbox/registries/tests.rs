use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::{ServerName, UnixTime};

use super::*;

/// Each login's place and header.
fn logins(files: &[(&str, &str)], variables: &[(&str, &str)]) -> Vec<String> {
    let home = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let file = home.path().join(name);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, text).unwrap();
    }
    let found = read(&Sources {
        home: home.path().into(),
        agents_write: Vec::new(),
        variables: variables
            .iter()
            .map(|&(name, value)| (name.into(), value.into()))
            .collect(),
    });
    let shown =
        |login: &Login| format!("{} {}", login.place, login.secret.header.to_str().unwrap());
    let all = found.logins.iter().map(shown);
    all.filter(|login| login.contains(".test")).collect()
}

#[test]
fn npms_and_yarns_logins_are_found_with_their_places() {
    let npmrc = "; //no.test/:_authToken=x\n//a.test:8443/p:_authToken = ${T} # mine\n//b.test/:_auth=\"dTpw\"\n\
        //unset.test/:_authToken=${UNSET}\n//localhost/:_authToken=x\n\
        @s:registry=http://plain.test/\n//plain.test/:_authToken=x\n";
    let yarnrc = "npmAuthToken: nowhere\nnpmScopes:\n  s:\n    npmRegistryServer: https://d.test/n\n    npmAuthIdent: ${UNSET:-u:p}\n";
    let variables = [("T", "one"), ("npm_config_//c.test/:_authToken", "two")];
    assert_eq!(
        logins(&[(".npmrc", npmrc), (".yarnrc.yml", yarnrc)], &variables),
        [
            "https://a.test:8443/p/ Bearer one",
            "https://b.test/ Basic dTpw",
            "https://c.test/ Bearer two",
            "https://d.test/n/ Basic dTpw",
        ]
    );
}

#[test]
fn pips_and_uvs_logins_are_found_with_their_places() {
    let uv = "extra-index-url = ['https://u:p@b.test/r/simple/']\n[[index]]\nname = 'my-own'\nurl = 'https://c.test/simple'\n";
    let netrc = "# machine no.test login u password p\nmacdef init\nmachine no.test password p\n\n\
        machine d.test login u password \"p\"\ndefault login x password y\n";
    let variables = [
        (
            "PIP_EXTRA_INDEX_URL",
            "https://u:%70@a.test/x https://u@d.test:8443/simple",
        ),
        ("UV_INDEX_MY_OWN_USERNAME", "u"),
        ("UV_INDEX_MY_OWN_PASSWORD", "p"),
    ];
    let places = ["a.test/x", "b.test/r", "c.test", "d.test:8443", "d.test"];
    assert_eq!(
        logins(&[(".config/uv/uv.toml", uv), (".netrc", netrc)], &variables),
        places.map(|place| format!("https://{place}/ Basic dTpw"))
    );
}

#[test]
fn package_tools_are_told_from_other_programs() {
    for (words, tool) in [
        ("npm install @a/b", Some(Tool::Node)),
        (
            "/bin/node\0--no-warnings\0.yarn/releases/yarn-4.1.cjs",
            Some(Tool::Node),
        ),
        ("python3.13\0-I\0-m\0pip", Some(Tool::Python)),
        ("python\0/lib/pip/__pip-runner__.py", Some(Tool::Python)),
        ("node\0server.js\0npm", None),
        ("git-remote-https", None),
    ] {
        assert_eq!(Tool::of_command(words), tool, "{words}");
    }
}

#[test]
fn an_echo_is_masked_wherever_the_body_is_cut() {
    let mut found = Found::default();
    let secret = login::Secret::basic("me", "pass/word+1");
    found.add(Kind::Index, &"https://a.test".parse().unwrap(), secret);
    let body = b"a pass/word+1 b pass%2Fword%2B1 c pass\\/word+1";
    for size in 1..body.len() {
        let mut echoes = Echoes::of(&found.logins[0]);
        let mut shown: Vec<_> = body
            .chunks(size)
            .flat_map(|part| echoes.feed(part))
            .collect();
        shown.extend(echoes.finish());
        assert_eq!(shown, b"a *********** b *************** c ************");
    }
}

#[test]
fn the_authority_vouches_only_for_the_registries() {
    let is_valid = |permitted: &[&str], named: &str| {
        let made = Certificates::constrained(permitted, &[named]).unwrap();
        #[allow(deprecated, reason = "ring is the only provider that is built")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let roots = trust::roots(&[], &made.authority);
        let verifier = WebPkiServerVerifier::builder_with_provider(roots, provider);
        let (name, certificate) = (ServerName::try_from(named).unwrap(), made.servers.into());
        (verifier.build().unwrap())
            .verify_server_cert(&certificate, &[], &name, &[], UnixTime::now())
            .is_ok()
    };
    for host in ["a.test", "203.0.113.7", "2001:db8::7"] {
        assert!(is_valid(&[host], host), "{host}");
        assert!(!is_valid(&[host], "b.test") && !is_valid(&[host], "203.0.113.8"));
    }
}
