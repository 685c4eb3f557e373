//! What the tools of `real_tools` download. Each registry has a package that the person has used,
//! `earlier`, and one that is new to them, `later`.

use std::path::Path;
use std::process::Command;

/// These run once for each package, whose name is in `$name`.
pub const WHEELS: &str = r#"
mkdir -p simple/$name wheel-$name/$name-1.0.dist-info
cd wheel-$name
echo "def main(): print('hello from $name')" >$name.py
cd $name-1.0.dist-info
printf "Metadata-Version: 2.1\nName: $name\nVersion: 1.0\n" >METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >WHEEL
printf "[console_scripts]\n$name = $name:main\n" >entry_points.txt
touch RECORD
cd ..
wheel=$name-1.0-py3-none-any.whl
/usr/bin/python3 -m zipfile -c ../$wheel *
cd ..
echo "<!DOCTYPE html><a href=\"/$wheel#sha256=$(sha256sum <$wheel | cut -d' ' -f1)\">$wheel</a>" >simple/$name/index.html
"#;

pub const NPM: &str = r#"
mkdir -p npm package
echo "{\"name\": \"$name\", \"version\": \"1.0.0\"}" >package/package.json
echo "console.log('hello from $name')" >package/index.js
tar czf $name.tgz package
cat >npm/$name <<END
{"name": "$name", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"name": "$name", "version": "1.0.0",
 "dist": {"tarball": "http://packages.test/$name.tgz", "shasum": "$(sha1sum <$name.tgz | cut -d' ' -f1)"}}}}
END
"#;

/// A parent POM, since Maven needs no plugin to fetch one, and a jar with a text file.
pub const MAVEN: &str = r#"
mkdir -p maven/test/$name/1
cd maven/test/$name/1
echo "hello from $name" >text
/usr/bin/python3 -m zipfile -c $name-1.jar text
cat >$name-1.pom <<END
<project><modelVersion>4.0.0</modelVersion><groupId>test</groupId><artifactId>$name</artifactId><version>1</version>
<packaging>pom</packaging><properties><text>hello from $name</text></properties></project>
END
for file in $name-1.*; do sha1sum <$file | cut -d' ' -f1 >$file.sha1; done
"#;

pub const GO: &str = r#"
module=packages.test/$name
mkdir -p go/$module/@v $module@v1.0.0
echo "module $module" | tee $module@v1.0.0/go.mod >go/$module/@v/v1.0.0.mod
printf "package $name\n\n// Text says hello from $name.\nconst Text = \"hello from $name\"\n" >$module@v1.0.0/text.go
/usr/bin/python3 -c 'import sys, zipfile
with zipfile.ZipFile(sys.argv[1], "w") as archive: [archive.write(file) for file in sys.argv[2:]]' go/$module/@v/v1.0.0.zip $module@v1.0.0/*
echo v1.0.0 >go/$module/@v/list
echo '{"Version": "v1.0.0"}' >go/$module/@v/v1.0.0.info
"#;

/// After [`WHEELS`]: a repository with a hook in Python. Its build needs nothing, and gives the ready wheel.
pub const HOOKS: &str = r#"
mkdir hook-$name
cd hook-$name
cp ../$wheel .
echo "- {id: $name, name: $name, entry: $name, language: python, always_run: true, verbose: true}" >.pre-commit-hooks.yaml
printf '[build-system]\nrequires = []\nbuild-backend = "ready"\nbackend-path = ["."]\n' >pyproject.toml
printf "import shutil\ndef build_wheel(folder, *_, **__):\n    shutil.copy('$wheel', folder)\n    return '$wheel'\n" >ready.py
git init -q && git add . && git -c user.name=Test -c user.email=test@example.org commit -qm first && git tag v1
git clone -q --bare . ../$name.git
git -C ../$name.git update-server-info
"#;

/// Puts both packages into a web server's folder.
pub fn publish(folder: &Path, recipes: &[&str]) {
    for name in ["earlier", "later"] {
        let mut shell = Command::new("sh");
        shell.args(["-ec", &recipes.concat()]).current_dir(folder);
        shell.env_clear().env("PATH", "/usr/bin:/bin");
        assert!(shell.env("name", name).status().unwrap().success());
    }
}
