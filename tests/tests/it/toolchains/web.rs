//! Tests replaying the request of an SDK event on real Flask, Django and FastAPI applications.

use super::Case;
use super::exceptions::{event_of, investigate, output_of};

#[test]
fn flask_gets_the_request_with_the_rows_of_the_projects_fixture() {
    let application = "import sqlite3\nfrom flask import Flask, request\n\
        def create_app(database):\n    app = Flask(__name__)\n\
        \x20   @app.post('/items/<int:number>/price')\n    def price(number):\n\
        \x20       cents, = database.execute('select cents from items where id = ?', [number]).fetchone()\n\
        \x20       return {'cents': cents // max(request.json['shares'], 1)}\n    return app\n";
    let set_up = "database = sqlite3.connect(':memory:')\n    database.executescript('create table items (id, cents); insert into items values (7, 300)')";
    let fixtures = format!(
        "import pytest, sqlite3\nfrom shop import create_app\n@pytest.fixture\ndef client():\n    {set_up}\n\
         \x20   with create_app(database).test_client() as client:\n        yield client\n"
    );
    let tests = "def test_a_missing_page(client):\n    assert client.get('/nothing').status_code == 404\n";
    let case = Case::new(&[
        ("shop.py", application),
        ("tests/conftest.py", &fixtures),
        ("tests/test_shop.py", tests),
    ])
    .broken_by("shop.py", "max(request.json['shares'], 1)", "request.json['shares']");
    let field = format!(
        "import sqlite3, shop\ndef main():\n    {set_up}\n\
         \x20   shop.create_app(database).test_client().post('/items/7/price', json={{'shares': 0, 'password': 'hunter2hunter2'}})\nmain()\n"
    );
    let (answer, test) = investigate(&case, &event_of(&case, &field));
    assert!(
        test.contains("post('/items/7/price', json={'shares': 0})") && test.contains("create table"),
        "{test}"
    );
    assert!(!answer.to_string().contains("hunter2"), "{answer:#}");
}

#[test]
fn django_gets_the_request_with_a_test_database_and_its_fixtures() {
    let settings = "SECRET_KEY = 'none'\nALLOWED_HOSTS = ['*']\nROOT_URLCONF = 'shop.urls'\nINSTALLED_APPS = ['shop']\n\
        DATABASES = {'default': {'ENGINE': 'django.db.backends.sqlite3', 'NAME': ':memory:'}}\n";
    let views = "from django.http import JsonResponse\nfrom django.urls import path\nfrom .models import Item\n\
        def label(request, number):\n    item = Item.objects.get(pk=number)\n\
        \x20   if request.GET.get('style') == 'loud':\n        return JsonResponse({'label': (item.name or '').upper()})\n\
        \x20   return JsonResponse({'label': item.name})\nurlpatterns = [path('items/<int:number>/', label)]\n";
    let tests = "from django.test import TestCase\nclass LabelTest(TestCase):\n    fixtures = ['items']\n\
        \x20   def test_label(self):\n        self.assertEqual(self.client.get('/items/3/').status_code, 200)\n";
    let files = [
        ("manage.py", "import os\nos.environ.setdefault('DJANGO_SETTINGS_MODULE', 'shop.settings')\n"),
        ("shop/__init__.py", ""),
        ("shop/settings.py", settings),
        (
            "shop/models.py",
            "from django.db import models\nclass Item(models.Model):\n    name = models.TextField(null=True)\n",
        ),
        ("shop/urls.py", views),
        ("shop/fixtures/items.json", r#"[{"model": "shop.item", "pk": 3, "fields": {"name": null}}]"#),
        ("shop/tests.py", tests),
    ];
    let case = Case::new(&files).broken_by("shop/urls.py", "(item.name or '')", "item.name");
    let field = "import django, io, wsgiref.util\nos.environ['DJANGO_SETTINGS_MODULE'] = 'shop.settings'\n\
        from django.core import management, wsgi\napplication = wsgi.get_wsgi_application()\n\
        management.call_command('migrate', run_syncdb=True, verbosity=0)\nmanagement.call_command('loaddata', 'items', verbosity=0)\n\
        request = {'PATH_INFO': '/items/3/', 'QUERY_STRING': 'style=loud&page=2'}\nwsgiref.util.setup_testing_defaults(request)\n\
        application(request, print)\n";
    let (_, test) = investigate(&case, &event_of(&case, field));
    assert!(test.contains("get('/items/3/', data={'style': 'loud'})") && test.contains("loaddata"), "{test}");
}

const FASTAPI: &str = "from fastapi import FastAPI\nfrom pydantic import BaseModel\napp = FastAPI()\n\
    class Order(BaseModel):\n    count: int\n\
    @app.post('/shops/{shop}/orders')\nasync def order(shop: int, order: Order):\n\
    \x20   if order.count > 5000:\n        return {'rebate': [1, 2][min(order.count // 1000, 1)]}\n    return {}\n";
const FASTAPI_FIELD: &str = "import shop\nfrom fastapi.testclient import TestClient\n\
    body = {'count': 6000}\nTestClient(shop.app).post('/shops/4/orders', json=body)\n";

fn fastapi() -> Case {
    Case::new(&[("shop.py", FASTAPI)]).broken_by(
        "shop.py",
        "min(order.count // 1000, 1)",
        "order.count // 1000",
    )
}

#[test]
fn fastapi_gets_the_request_without_any_test_of_the_projects() {
    let case = fastapi();
    let (_, test) = investigate(&case, &event_of(&case, FASTAPI_FIELD));
    assert!(test.contains("'/shops/4/orders'") && test.contains("{'count': 6000}"), "{test}");
}

#[test]
fn a_traceback_alone_leads_to_the_route_of_its_view() {
    let case = fastapi();
    let (_, test) = investigate(&case, &output_of(&case, FASTAPI_FIELD));
    assert!(test.contains("count"), "{test}");
}

#[test]
fn flask_testing_supplies_the_application_and_the_requests_of_its_helpers() {
    let application = "from flask import Flask, request\n\
        def create_app(configuration):\n    app, notes = Flask(__name__), {}\n    app.config.from_object(configuration)\n\
        \x20   @app.post('/notes')\n    def add():\n        notes[app.config['SHELF']] = request.json\n        return ''\n\
        \x20   @app.get('/pages')\n    def pages():\n        size = max(int(request.args['size']), 1)\n\
        \x20       return str(len(notes['first']) // size)\n    return app\n";
    let tests = "from flask_testing import TestCase\nfrom notes import create_app\nclass NoteTest(TestCase):\n    SHELF = 'first'\n\
        \x20   def create_app(self):\n        return create_app(self)\n\
        \x20   def add(self, note):\n        return self.client.post('/notes', json=note)\n\
        \x20   def test_add(self):\n        self.assert200(self.add(['milk']))\n";
    let case = Case::new(&[("notes.py", application), ("tests/test_notes.py", tests)]).broken_by(
        "notes.py",
        "['size']), 1)",
        "['size']), 0)",
    );
    let field = "import notes\nclass Production:\n    SHELF = 'first'\nclient = notes.create_app(Production).test_client()\n\
        client.post('/notes', json=['eggs'])\nclient.get('/pages?size=0')\n";
    let (_, test) = investigate(&case, &event_of(&case, field));
    assert!(test.contains("get('/pages', query_string={'size': '0'})") && test.contains("SHELF"), "{test}");
}

#[test]
fn sqlite_replaces_the_database_server_of_a_django_service() {
    let settings = "import os\nINSTALLED_APPS = ['shop']\n\
        DATABASES = {'default': {'ENGINE': os.getenv('ENGINE', 'django.db.backends.postgresql'), 'NAME': ':memory:'}}\n";
    let models = "from django.db import models\nclass Item(models.Model):\n    pass\n\
        def mean(total):\n    return total // max(Item.objects.count(), 1)\n";
    let files = [
        ("manage.py", "import os\nos.environ['DJANGO_SETTINGS_MODULE'] = 'shop.settings'\n"),
        ("shop/__init__.py", ""),
        ("shop/settings.py", settings),
        ("shop/models.py", models),
    ];
    let case = Case::new(&files).broken_by("shop/models.py", "count(), 1)", "count(), 0)");
    let field = "import django, os\nos.environ.update(DJANGO_SETTINGS_MODULE='shop.settings', ENGINE='django.db.backends.sqlite3')\n\
        from django.core import management\ndjango.setup()\nmanagement.call_command('migrate', run_syncdb=True, verbosity=0)\n\
        import shop.models\nshop.models.mean(5)\n";
    let (_, test) = investigate(&case, &output_of(&case, field));
    assert!(test.contains("mean(5)") && test.contains("sqlite3"), "{test}");
}

#[test]
fn a_library_for_django_gets_its_settings_from_the_hook_of_its_tests() {
    let library = "from django.conf import settings\nSIZE = settings.PAGE_SIZE\n\
        def pages(count):\n    return SIZE // max(count, 1)\n";
    let hook = "def pytest_configure(config):\n    from django.conf import settings\n\
        \x20   assert not config.getoption('--slow')\n    settings.configure(PAGE_SIZE=10)\n";
    let case = Case::new(&[("paging.py", library), ("tests/conftest.py", hook)]).broken_by(
        "paging.py",
        "max(count, 1)",
        "count",
    );
    let field = "from django.conf import settings\nsettings.configure(PAGE_SIZE=25)\nimport paging\npaging.pages(0)\n";
    let (_, test) = investigate(&case, &output_of(&case, field));
    assert!(test.contains("pytest_configure(") && test.contains("pages(0)"), "{test}");
}
