"""Remove build trees that epforge made, and nothing else."""

from collections.abc import Sequence

from epforge.base.errors import UsageError
from epforge.base.locations import parse_path
from epforge.base.progress import Progress
from epforge.base.text import plural, printable, short_path
from epforge.build.ownership import removal, remove_tree
from epforge.build.tree import DEFAULT_PARENT, MARKER, BuildTree
from epforge.cli import arguments
from epforge.sdk.ninja import wait_for_orphans


def main(argv: Sequence[str]) -> int:
    parser = arguments.Parser("clean", __doc__)
    parser.add_argument(
        "--build-dir",
        type=parse_path,
        metavar="DIR",
        help=f"the tree to remove (default: all that are directly under {DEFAULT_PARENT}/)",
    )
    parser.add_argument("--dry-run", action="store_true", help="only show what would be removed")
    options = parser.parse(argv)

    trees = _named_tree(BuildTree.at(options.build_dir)) if options.build_dir else _default_trees()
    if not trees:
        print("Nothing to remove")
    progress = Progress()
    for tree in trees:
        shown = short_path(tree.root)
        if options.dry_run:
            kept = removal(tree)[1]
        else:
            with tree.claim(progress):
                wait_for_orphans(tree.root, progress)
                kept = remove_tree(tree)
        if kept:
            shown += (
                f", except for {plural(len(kept), 'file')} that epforge did not write, such as "
            )
            shown += printable(str(kept[0].relative_to(tree.root)))
        print(f"{'Would remove' if options.dry_run else 'Removed'} {shown}")
    return 0


def _named_tree(tree: BuildTree) -> list[BuildTree]:
    if not tree.root.exists():
        return []
    if not tree.is_marked():
        raise UsageError(
            f"epforge did not make {tree.root}: it has no {MARKER}. Nothing was removed.",
            "Give --build-dir the folder that has report.json.",
        )
    return [tree]


def _default_trees() -> list[BuildTree]:
    # A link may lead to a tree that someone else is using, so it must be named to be followed.
    folders = [path for path in sorted(DEFAULT_PARENT.glob("*")) if not path.is_symlink()]
    return [tree for tree in map(BuildTree.at, folders) if tree.is_marked()]
