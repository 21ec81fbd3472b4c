from setuptools import find_packages, setup

# experiments/ is at the root of the repository, and is installed as a subpackage.
setup(
    packages=[*find_packages(include=["tftrack*"]), "tftrack.experiments"],
    package_dir={"tftrack.experiments": "experiments"},
)
