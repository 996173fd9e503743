"""Package metadata, read from settings.ini."""

from configparser import ConfigParser
from pathlib import Path

from setuptools import find_packages, setup

here = Path(__file__).parent
parser = ConfigParser()
parser.read(here / "settings.ini", encoding="utf-8")
settings = parser["DEFAULT"]
notebooks = settings["notebook_requirements"].split()

setup(
    version=settings["version"],
    description=settings["description"],
    long_description=(here / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license_expression=settings["license"],
    python_requires=f">={settings['min_python']}",
    packages=find_packages(include=["scae_nb*"]),
    install_requires=settings["requirements"].split(),
    extras_require={"notebooks": notebooks, "dev": notebooks + settings["dev_requirements"].split()},
    entry_points={"console_scripts": settings["console_scripts"].split()},
)
