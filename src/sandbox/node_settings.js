// Without mounts, a hidden settings file such as ~/.npmrc exists but cannot be read, and programs
// such as Yarn fail on that. This leads Node's file functions to the project's copy instead.
// The line above this comment defines `copies`, which maps each such file to its copy.
const fs = require('fs');
for (const [owner, ending] of [[fs, ''], [fs, 'Sync'], [fs.promises, '']]) {
  for (const name of ['open', 'readFile', 'writeFile']) {
    const original = owner[name + ending];
    owner[name + ending] = new Proxy(original, {
      apply: (target, self, [file, ...rest]) => Reflect.apply(target, self, [copies.get(file) || file, ...rest]),
    });
  }
}
