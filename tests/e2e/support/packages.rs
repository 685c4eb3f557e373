//! Tiny packages for pip, npm and cargo, laid out as their registries serve them.

use std::path::Path;
use std::process::Command;

/// Each has one package, `greeting`, which gives the text "hello from" and the tool's name.
const PUBLISH: &str = r#"
mkdir -p simple/greeting wheel/greeting-1.0.dist-info
cd wheel
echo 'TEXT = "hello from pip"' >greeting.py
printf 'Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n' >greeting-1.0.dist-info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >greeting-1.0.dist-info/WHEEL
touch greeting-1.0.dist-info/RECORD
python3 -m zipfile -c ../greeting-1.0-py3-none-any.whl *
cd ..
echo '<!DOCTYPE html><a href="/greeting-1.0-py3-none-any.whl">wheel</a>' >simple/greeting/index.html

mkdir npm package
echo '{"name": "greeting", "version": "1.0.0"}' >package/package.json
echo 'module.exports = "hello from npm"' >package/index.js
tar czf greeting.tgz package
cat >npm/greeting <<END
{"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"name": "greeting", "version": "1.0.0",
 "dist": {"tarball": "http://npm.test/greeting.tgz", "shasum": "$(sha1sum <greeting.tgz | cut -d' ' -f1)"}}}}
END

mkdir -p index/gr/ee greeting-1.0.0/src
printf '[package]\nname = "greeting"\nversion = "1.0.0"\nedition = "2021"\n' >greeting-1.0.0/Cargo.toml
echo 'pub const TEXT: &str = "hello from cargo";' >greeting-1.0.0/src/lib.rs
tar czf greeting.crate greeting-1.0.0
echo '{"dl": "http://crates.test/{crate}.crate"}' >index/config.json
cat >index/gr/ee/greeting <<END
{"name": "greeting", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "$(sha256sum <greeting.crate | cut -d' ' -f1)"}
END
"#;

/// The files below a home folder that lead each tool to its registry.
pub const SETTINGS: [(&str, &str); 3] = [
    (
        ".config/pip/pip.conf",
        "[global]\nindex-url = http://wheels.test/simple\ntrusted-host = wheels.test\n",
    ),
    (
        ".npmrc",
        "registry=http://npm.test/npm/\n//npm.test/:_authToken=personal\n",
    ),
    (
        ".cargo/config.toml",
        "[source.crates-io]\nreplace-with = \"mirror\"\n[source.mirror]\nregistry = \"sparse+http://crates.test/index/\"\n",
    ),
];

/// Puts the packages into a web server's folder.
pub fn publish(folder: &Path) {
    let mut shell = Command::new("sh");
    shell.args(["-ec", PUBLISH]).current_dir(folder);
    assert!(shell.status().unwrap().success());
}
