package com.shop;

public class Main {
    static class EmptyCart extends RuntimeException {
        EmptyCart(String message) { super(message); }
    }

    static class Cart {
        int count;

        private int divisor() {
            if (count == 0) throw new EmptyCart("no items");
            return count;
        }

        int average(int total) {
            return total / divisor();
        }
    }

    static class CheckoutFailed extends RuntimeException {
        CheckoutFailed(Throwable cause) { super(cause); }
    }

    public static void main(String[] arguments) {
        Cart cart = new Cart();
        cart.count = arguments.length;
        try {
            System.out.println(cart.average(10) + cart.average(20));
        } catch (RuntimeException cause) {
            throw new CheckoutFailed(cause);
        }
    }
}
