//! The request of an SDK's event is replayed on real Flask, Django and FastAPI applications.

use super::Case;
use super::exceptions::{event_of, investigate, printed_by};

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
    let (_, test) = investigate(&case, &printed_by(&case, FASTAPI_FIELD));
    assert!(test.contains("count"), "{test}");
}
