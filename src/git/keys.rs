//! The keys of git-config(1) whose value, whatever it is, can neither name a program or a file, nor decide where a push goes.
//!
//! They follow the manual of git 2.55. `diff.submodule` and `status.submoduleSummary` are left out, since
//! they can start git in whatever folder a commit names.

use super::config::Setting;

/// By section. One that ends in `.*` has a subsection, and a lone `*` stands for every key.
#[rustfmt::skip]
const HARMLESS: &[(&str, &str)] = &[
    ("add", "ignoreerrors"),
    ("advice", "*"),
    ("am", "keepcr messageid threeway"),
    ("apply", "ignorewhitespace whitespace"),
    ("author", "email name"),
    ("blame", "blankboundary coloring date markignoredlines markunblamablelines showemail showroot"),
    ("branch", "autosetuprebase sort"),
    ("branch.*", "description rebase"),
    ("checkout", "guess thresholdforparallelism workers"),
    ("color", "*"),
    ("color.*", "*"),
    ("column", "*"),
    ("commit", "cleanup gpgsign status verbose"),
    ("commitgraph", "changedpaths changedpathsversion generationversion maxnewfilters readchangedpaths"),
    ("committer", "email name"),
    ("core", "abbrev autocrlf bare bigfilethreshold checkstat commentchar commentstring commitgraph compression \
        configlocktimeout deltabasecachelimit eol \
        filemode filesreflocktimeout fsync fsyncmethod ignorecase logallrefupdates loosecompression multipackindex \
        packedgitlimit packedgitwindowsize packedrefstimeout precomposeunicode preloadindex quotepath \
        repositoryformatversion safecrlf sparsecheckout sparsecheckoutcone splitindex symlinks trustctime \
        untrackedcache warnambiguousrefs whitespace"),
    ("diff", "algorithm autorefreshindex colormoved colormovedws context dirstat indentheuristic interhunkcontext \
        mnemonicprefix noprefix renamelimit renames statgraphwidth statnamewidth suppressblankempty \
        wserrorhighlight"),
    ("extensions", "compatobjectformat objectformat preciousobjects relativeworktrees submodulepathconfig \
        worktreeconfig"),
    ("feature", "manyfiles"),
    ("fetch", "bundlecreationtoken followremotehead negotiationalgorithm output parallel prune showforcedupdates \
        unpacklimit writecommitgraph"),
    ("gc", "aggressivedepth aggressivewindow auto autodetach autopacklimit bigpackthreshold cruftpacks packrefs \
        writecommitgraph"),
    ("grep", "column extendedregexp fullname linenumber patterntype threads"),
    ("i18n", "commitencoding logoutputencoding"),
    ("index", "recordendofindexentries recordoffsettable skiphash sparse threads version"),
    ("init", "defaultbranch defaultobjectformat defaultrefformat defaultsubmodulepathconfig"),
    // Git LFS notes these by itself as it works.
    ("lfs", "repositoryformatversion"),
    ("lfs.*", "access locksverify"),
    ("log", "abbrevcommit date decorate follow graphcolors mailmap showroot"),
    ("maintenance", "auto autodetach strategy"),
    ("merge", "autostash conflictstyle directoryrenames ff log renamelimit renames stat verbosity"),
    ("pack", "compression deltacachelimit deltacachesize depth threads usebitmaps usesparse window windowmemory"),
    ("protocol", "version"),
    ("pull", "autostash ff rebase"),
    ("push", "autosetupremote"),
    ("rebase", "abbreviatecommands autosquash autostash forkpoint missingcommitscheck rebasemerges stat \
        updaterefs"),
    ("receive", "denynonfastforwards"),
    ("reftable", "blocksize geometricfactor indexobjects locktimeout restartinterval"),
    ("remote.*", "followremotehead partialclonefilter promisor prune skipdefaultupdate skipfetchall tagopt"),
    ("rerere", "autoupdate enabled"),
    ("sparse", "expectfilesoutsideofpatterns"),
    ("splitindex", "maxpercentchange sharedindexexpire"),
    ("stash", "showincludeuntracked showpatch showstat"),
    ("status", "aheadbehind branch relativepaths renamelimit renames short showstash"),
    ("submodule", "active alternateerrorstrategy alternatelocation fetchjobs"),
    ("submodule.*", "active branch fetchrecursesubmodules ignore"),
    ("tag", "gpgsign sort"),
    ("user", "email name useconfigonly"),
    ("versionsort", "suffix"),
    ("worktree", "guessremote userelativepaths"),
];

pub(super) fn is_harmless(setting: &Setting) -> bool {
    let has_key = |keys: &str| (keys.split_whitespace()).any(|it| it == "*" || it == setting.key);
    HARMLESS.iter().any(|(section, keys)| {
        let name = section.strip_suffix(".*");
        name.is_some() == setting.subsection.is_some()
            && name.unwrap_or(section) == setting.section
            && has_key(keys)
    })
}
